import { asNumber, asString, type JsonObject } from './json.ts';

const LEVEL = /(?:none|minimal|low|medium|high)$/;
const HIGH_BUDGET_TOKENS = 16_384;
const MEMORY_REPLIES = 100;

/** The level that a `thinkingConfig` asks for, in lower case. A budget between the two ends is no level. */
export function thinkingLevelOf(config: JsonObject): string | undefined {
  const level = LEVEL.exec(asString(config.thinkingLevel ?? config.thinking_level)?.toLowerCase() ?? '')?.[0];
  if (level) return level;
  const budget = config.thinkingBudget ?? config.thinking_budget;
  if (budget === 0 || budget === '0') return 'none';
  return (asNumber(budget) ?? 0) >= HIGH_BUDGET_TOKENS ? 'high' : undefined;
}

/** How much one kind of call thinks, which stands in for the thinking of a reply that reports no usage. */
export class ThinkingHistory {
  meanTokens: number;
  /** The first guess counts as a reply, so that one easy question does not make thinking look free. */
  #replies = 1;

  /** Models think unless told not to, and a budget must not miss that. */
  constructor(level: string | undefined) {
    this.meanTokens = level === 'none' || level === 'minimal' ? 0 : level === 'high' ? 4000 : 1000;
  }

  add(tokens: number): void {
    this.meanTokens += (tokens - this.meanTokens) / Math.min(++this.#replies, MEMORY_REPLIES);
  }
}
