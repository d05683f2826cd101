// What both entries export besides `createGovernor`.
export type { Priority } from '../config/config.ts';
export { ConfigError, type ConfigInput } from '../config/parse.ts';
export type { FailureKind } from '../gemini/failure.ts';
export type { BudgetStatus } from '../quota/budget-status.ts';
export type { GovernorEvent } from '../quota/events.ts';
export type { CounterStatus, PoolStatus, Status, WaitingStatus } from '../quota/status.ts';
export { QuotalineError } from './error.ts';
export type { Governor } from './governor.ts';
export type { Cost } from './run.ts';
export type { RunContext } from './run-courier.ts';
