import type { BaseIssue } from 'valibot';
import { COUNTERS } from './config.ts';
import { type Mistake, mistakeAt, nearestName, shown, suggestName } from './mistakes.ts';

/** Turns one of the schema's findings into a mistake. Only an unknown key has the type `never`. */
export function describeIssue({ type, message, path: steps }: BaseIssue<unknown>): Mistake {
  const path = steps?.map(({ key }) => key as PropertyKey) ?? [];
  if (type === 'never') return { ...mistakeAt(path.slice(0, -1), message), path };
  const counter = COUNTERS.find((name) => name === path.at(-1));
  if (counter && path.at(-2) === 'limits' && type === 'custom') {
    return mistakeAt(path, `needs a model above it. For all models write limits: { "*": { ${counter}: … } }.`);
  }
  return mistakeAt(path, message);
}

export function describeUnknownKey(key: string, value: unknown, known: readonly string[]): string {
  if (key.includes(':')) return 'has a colon with no space after it. Write "name: value".';
  if (key === 'limits' && known.includes('rpm'))
    return 'has an unknown key "limits". Put rpm and the like directly here.';
  // A stray word with no value may be a token, or a piece of one.
  const hasValue = typeof value !== 'object' || Object.keys(value ?? {}).length > 0;
  const isSlip = nearestName(key, known) !== undefined && /^[a-z]{1,12}$/i.test(key);
  return `has an unknown key${hasValue || isSlip ? ` "${shown(key)}"` : ''}. ${suggestName(key, known)}`;
}
