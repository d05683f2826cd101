import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { configJsonSchema } from './json-schema.ts';

const jsonSchema = configJsonSchema();
const page = readFileSync(new URL('../../docs/configuration.md', import.meta.url), 'utf8');

function keysIn(node) {
  if (typeof node !== 'object' || node === null) return [];
  return [...Object.keys(node.properties ?? {}), ...Object.values(node).flatMap(keysIn)];
}

test('quotaline.schema.json is current (npx vitest run test/config -u rewrites it)', async () => {
  await expect(`${JSON.stringify(jsonSchema, null, 2)}\n`).toMatchFileSnapshot('../../quotaline.schema.json');
});

test("the reference's tables list exactly the schema's keys", () => {
  const tables = page.match(/^\| Key \|.*\n(\|.*\n)+/gm).join('');
  const listed = tables.match(/^\| `[^|]+/gm).flatMap((cell) => cell.match(/\w+/g));
  expect(new Set(listed)).toEqual(new Set(keysIn(jsonSchema)));
});
