import * as v from 'valibot';
import { WHOLE_LOCATION } from '../gemini/entry-points.ts';
import { normalizeModel } from '../gemini/model-name.ts';
import { isRedisUrl } from './config.ts';
import { suggestName } from './mistakes.ts';
import {
  hasAmbiguousPoint,
  millisecondsSlip,
  parseCount,
  parseDecimal,
  parseDurationMs,
  parseShare,
  parseSizeBytes,
} from './quantities.ts';
import { looksLikeAddress } from './store-name.ts';
import type { Schema } from './structure.ts';

// The config's single values. Each is read from its text, since `${NAME}` can only give text, and no
// message repeats that text, since it may be a secret.

/** Gives undefined for text that it does not understand. `reject` does too, with a message that fits better. */
type Reader<T> = (text: string, reject: (problem: string) => undefined) => T | undefined;

/** Timers overflow a little above this. */
const LONGEST_DURATION_MS = 24 * 86_400_000;

function scalar<T>(expected: string, read: Reader<T>): Schema<T> {
  return v.pipe(
    v.unknown(),
    v.rawTransform(({ dataset: { value }, addIssue, NEVER }) => {
      let message = expected;
      const reject = (problem: string): undefined => {
        message = problem;
      };
      const text = ['string', 'number', 'boolean'].includes(typeof value) ? String(value).trim() : '';
      const result = text === '' ? undefined : read(text, reject);
      if (result !== undefined) return result;
      addIssue({ message });
      return NEVER;
    }),
  );
}

function quantity(
  parse: (text: string) => number | undefined,
  fits: (value: number) => boolean,
  expected: string,
  slipIn?: (text: string) => string | undefined,
): Schema<number> {
  return scalar(expected, (text, reject) => {
    const slip = slipIn?.(text);
    if (slip) return reject(slip);
    const value = parse(text);
    return value !== undefined && fits(value) ? value : undefined;
  });
}

const any = (): boolean => true;
const positive = (value: number): boolean => value > 0;
const DURATION_HINT = 'Write it like 500ms, 30s, 2m or 1h; a bare number is seconds.';
/** A first backoff, or the wait before a fallback, is seconds long, so far fewer than usual are suspect. */
const briefSlip = (text: string): string | undefined => millisecondsSlip(text, 500);
const pointSlip = (text: string): string | undefined =>
  hasAmbiguousPoint(text)
    ? 'has a point that could mark thousands or decimals. Write a whole number like 1000, 1_000 or 1K.'
    : undefined;

export const count = quantity(parseCount, any, 'must be a whole number, 0 or more.', pointSlip);
export const limit = quantity(
  parseCount,
  positive,
  'must be a whole number above 0. Write it like 1000, 1_000, 250K or 1.5M, or leave it out.',
  pointSlip,
);
export const weight = quantity(parseDecimal, positive, 'must be a number above 0. Write it like 3 or 0.5.');
const parseDollars = (text: string): number | undefined => parseDecimal(text.replace(/^\$\s*/, ''));
export const dollars = quantity(
  parseDollars,
  positive,
  'must be an amount in US dollars above 0. Write it like 200 or 7.50.',
);
export const price = quantity(parseDollars, any, 'must be a price in US dollars. Write it like 1.50.');
export const share = quantity(parseShare, any, 'must be a share from 0 to 100%. Write it like 0.2 or 20%.');
export const margin = quantity(parseShare, (part) => part < 1, 'must be a share below 100%. Write it like 0.1 or 10%.');
export const size = quantity(parseSizeBytes, positive, 'must be a size above 0. Write it like 512KB, 128MB or 1GB.');

function durationFrom(least: 'above 0' | 'of 0 or more', slipIn: typeof briefSlip): Schema<number> {
  const fits = (ms: number): boolean => (ms > 0 || least !== 'above 0') && ms <= LONGEST_DURATION_MS;
  return quantity(parseDurationMs, fits, `must be a duration ${least}, and up to 24 days. ${DURATION_HINT}`, slipIn);
}
export const duration = durationFrom('above 0', millisecondsSlip);
export const durationOrZero = durationFrom('of 0 or more', millisecondsSlip);
export const pause = durationFrom('above 0', briefSlip);
export const pauseOrZero = durationFrom('of 0 or more', briefSlip);

export const name = scalar('must be a name.', (text) => text);

export const projectId = scalar('must be a Google Cloud project id, such as my-project.', (text) =>
  /^[a-z0-9][a-z0-9_.:-]{0,127}$/.exec(text)?.at(0),
);
export const location = scalar('must be a location, such as us-central1 or global.', (text) =>
  WHOLE_LOCATION.exec(text.toLowerCase())?.at(0),
);
export const path = scalar("must be the path of a file, not the file's text.", (text) =>
  /^\{|\n/.test(text) ? undefined : text,
);

export const NOT_A_MODEL = 'is not a model id or pattern. Write it like gemini-3.5-flash, gemini-*-pro or "*".';
export const model = scalar(NOT_A_MODEL, (text) => /^[\w.*@/-]+$/.exec(normalizeModel(text))?.[0]);
export const modelId = scalar('must be one model, such as gemini-3.5-flash.', (text) =>
  /^\w[\w.@-]{0,127}$/.exec(normalizeModel(text))?.at(0),
);

export const flag = scalar('must be true or false.', (text) => {
  if (/^(true|yes|on)$/i.test(text)) return true;
  return /^(false|no|off)$/i.test(text) ? false : undefined;
});

export function choice<const T extends string>(choices: readonly T[]): Schema<T> {
  return scalar(
    `must be one of: ${choices.join(', ')}.`,
    (text, reject) =>
      choices.find((known) => known === text.toLowerCase()) ??
      reject(`has an unknown value. ${suggestName(text, choices)}`),
  );
}

export const MISSING_SECRET =
  'is missing or empty. If it comes from an environment variable, check that the variable is set.';
const VARIABLE_NAME = /^\$(\{.*\}|[A-Z_][A-Z\d_]*)$/;
const NOT_ITS_VALUE =
  'is the name of a variable, not its value. Write "${NAME}" in a file, or process.env.NAME in code.';
export const secret = scalar(MISSING_SECRET, (text, reject) => {
  if (VARIABLE_NAME.test(text)) return reject(NOT_ITS_VALUE);
  if (/[^!-~]|[,"']/.test(text)) {
    return reject('has a space, comma, quote or non-ASCII character. Copy it again, and put several keys in a list.');
  }
  return text;
});

export const baseUrl = scalar('must be a URL. Write it like http://127.0.0.1:9000.', (text, reject) => {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  if (url.username || url.password || url.search || url.hash) {
    return reject('has a user name, query or fragment. Give only the scheme, host, port and path.');
  }
  const path = url.pathname.replace(/\/+$/, '');
  if (/\/v1(alpha|beta)\d*$|^\/v1$/.test(path))
    return reject('ends in an API version. Remove it: each call adds its own.');
  return url.origin + path;
});

export const url = scalar('must be a URL that begins with https:// or http://.', (text) =>
  /^https?:\/\//i.test(text) && URL.canParse(text) ? text : undefined,
);

export const headerText = scalar('must be one line of ASCII text.', (text) => /^[ -~]+$/.exec(text)?.at(0));

const REDIS_HINT = 'Write it like redis://127.0.0.1:6379, or rediss:// for TLS, with any password percent-encoded.';
export const store = scalar(
  'must be "memory", the path of a file such as ./state.db, or a redis:// URL.',
  (text, reject) => {
    if (/^:?memory:?$/i.test(text)) return 'memory';
    if (VARIABLE_NAME.test(text)) return reject(NOT_ITS_VALUE);
    const [, scheme, rest] = /^([a-z][a-z\d+.-]+):\/\/(.*)/i.exec(text) ?? [];
    if (scheme === undefined) {
      if (!looksLikeAddress(text)) return text;
      return reject(`looks like an address, but is not a Redis URL. ${REDIS_HINT} If it is a file, start it with ./.`);
    }
    const redisUrl = `${scheme.toLowerCase().replace('valkey', 'redis')}://${rest}`;
    if (isRedisUrl(redisUrl) && URL.canParse(redisUrl)) return redisUrl;
    return reject(`is a URL that no store takes. ${REDIS_HINT}`);
  },
);
