import { asNumber, asString, type JsonObject } from './json.ts';

const LEVEL = /(?:none|minimal|low|medium|high)$/;
const HIGH_BUDGET_TOKENS = 16_384;

/** The level that a `thinkingConfig` asks for, in lower case. A budget between the two ends is no level. */
export function thinkingLevelOf(config: JsonObject): string | undefined {
  const level = LEVEL.exec(asString(config.thinkingLevel ?? config.thinking_level)?.toLowerCase() ?? '')?.[0];
  if (level) return level;
  const budget = config.thinkingBudget ?? config.thinking_budget;
  if (budget === 0 || budget === '0') return 'none';
  return (asNumber(budget) ?? 0) >= HIGH_BUDGET_TOKENS ? 'high' : undefined;
}

/** Stands in for thinking that a reply does not report. Models think unless told not to, and a budget must not miss that. */
export function assumedThinkingTokens(level: string | undefined): number {
  if (level === 'none' || level === 'minimal') return 0;
  return level === 'high' ? 4000 : 1000;
}
