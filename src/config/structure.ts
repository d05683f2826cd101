import * as v from 'valibot';
import { describeUnknownKey } from './issues.ts';

// The config's maps and lists. Each schema is chosen by looking at the value, so that a mistake is reported
// once, in the form that was meant.

export type Schema<T = unknown> = v.GenericSchema<unknown, T>;
type Shape = Readonly<Record<string, Schema>>;
type Output<S extends Shape> = { [Key in keyof S]: v.InferOutput<S[Key]> };
type Section<S extends Shape, Required extends keyof S> = Partial<Output<S>> & Pick<Output<S>, Required>;

/** Not a list, and not a promise that was never awaited, which would read as empty. */
export function isMap(input: unknown): input is Readonly<Record<string, unknown>> {
  return Object.prototype.toString.call(input) === '[object Object]';
}

/**
 * Valibot's `record` and `strictObject` would not do: they take a list for a map, drop a name such as `prototype`,
 * and stop at the first unknown key.
 */
function mapWith<T>(entriesFor: (input: Readonly<Record<string, unknown>>) => [string, Schema][]): Schema<T> {
  const notAMap = v.custom(isMap, 'must be a map, with each entry written as "name: value".');
  return v.lazy((input) => (isMap(input) ? v.object(Object.fromEntries(entriesFor(input))) : notAMap)) as Schema<T>;
}

/** A map with known keys. One that is required and missing is read as empty, so it gets its value's own message. */
export function section<S extends Shape, Required extends keyof S & string = never>(
  shape: S,
  required: readonly Required[] = [],
): Schema<Section<S, Required>> {
  const known = Object.keys(shape);
  const entries = Object.entries(shape).map(([key, schema]): [string, Schema] => [
    key,
    v.optional(schema, required.includes(key as Required) ? '' : undefined),
  ]);
  return mapWith((input) => [
    ...entries,
    ...Object.keys(input)
      .filter((key) => !known.includes(key))
      .map((key): [string, Schema] => [key, v.never(describeUnknownKey(key, input[key], known))]),
  ]);
}

/** A map whose keys are the user's own names. */
export function mapOf<T>(entry: Schema<T>): Schema<Record<string, T>> {
  return mapWith((input) => Object.keys(input).map((key) => [key, entry]));
}

export function oneOrMore<T>(item: Schema<T>): Schema<T[]> {
  const list = v.pipe(v.array(item), v.nonEmpty('is an empty list. Add an entry, or remove it.'));
  const single = converted(item, (one) => [one]);
  return v.lazy((input) => (Array.isArray(input) ? list : single));
}

export function oneOrByModel<T>(item: Schema<T>): Schema<Record<string, T>> {
  return v.lazy((input) => (isMap(input) ? mapOf(item) : converted(item, (one) => ({ '*': one }))));
}

function converted<From, To>(schema: Schema<From>, convert: (value: From) => To): Schema<To> {
  return v.pipe(schema, v.transform(convert));
}
