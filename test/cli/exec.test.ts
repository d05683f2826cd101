import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startCommand } from '../support/command.ts';
import { scratchFolder } from '../support/scratch.ts';
import { emulatorFor, MODEL } from '../support/servers.ts';

const SDK = createRequire(import.meta.url).resolve('@google/genai');
const exec = (folder, script) => startCommand(folder, ['exec', '--', process.execPath, '-e', script]);

it('governs an unchanged program, and ends with what was held and why', async () => {
  const folder = scratchFolder();
  const emulator = await emulatorFor({ limits: { concurrency: 1 }, latencyMs: 200, latencySpread: 0 });
  const config = {
    projects: { main: { keys: 'lent-key', baseUrl: emulator.url, limits: { '*': { concurrency: 1 } } } },
  };
  writeFileSync(join(folder, 'quotaline.yaml'), JSON.stringify(config));
  const script = `
    const ai = new (require(${JSON.stringify(SDK)}).GoogleGenAI)({});
    Promise.all([1, 2, 3].map(() => ai.models.generateContent({ model: '${MODEL}', contents: 'Hi' }))).then(() => console.log('done'));`;
  const { code, stdout, stderr } = await exec(folder, script).ended;
  expect([code, stdout, emulator.calls().length]).toEqual([0, 'done\n', 3]);
  expect(stderr).toMatch(/3 answered; [23] held for concurrency on gemini-3.5-flash/);
});

it.each([
  [{ clients: { web: { token: '${UNSET}' } } }, ', no budget,'],
  [{ budget: { dailyUsd: 0.4, monthlyUsd: 9 } }, ', budget $0.40 a day and $9.00 a month,'],
  [{ tasks: { a: { budget: { dailyUsd: 1 } } } }, ', budgets by project or task,'],
])('says what budget %j has', async (config, words) => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'quotaline.yaml'), JSON.stringify(config));
  expect((await exec(folder, '0').ended).stderr).toContain(words);
});

it('passes on input and the exit code, and warns when no call came through', async () => {
  const { child, ended } = exec(scratchFolder(), "process.stdin.on('data', (code) => process.exit(Number(code)))");
  child.stdin.write('7');
  expect(await ended).toMatchObject({ code: 7, stderr: expect.stringContaining('no call came through') });
});

it.each([
  ["process.on('SIGTERM', () => process.exit(3));", { code: 3 }],
  ['', { signal: 'SIGTERM' }],
])('passes on a signal, and ends as the command did', async (handler, ending) => {
  const { child, ended, prints } = exec(
    scratchFolder(),
    `${handler} console.log('ready'); setTimeout(() => {}, 30000)`,
  );
  await prints('ready');
  child.kill('SIGTERM');
  expect(await ended).toMatchObject(ending);
});

it.each([
  [{}, '127.0.0.1'],
  [{ no_proxy: '', NO_PROXY: '.corp' }, '.corp,127.0.0.1'],
  [{ NO_PROXY: '*' }, '*'],
])('keeps its gateway from a proxy, and what %o kept from it too', async (env, expected) => {
  const { ended } = startCommand(scratchFolder(), ['exec', '--', process.execPath, '-p', 'process.env.no_proxy'], env);
  expect((await ended).stdout).toBe(`${expected}\n`);
});

it('says when there is no such program', async () => {
  const { ended } = startCommand(scratchFolder(), ['exec', '--', 'no-such-program']);
  expect(await ended).toMatchObject({ code: 127, stderr: expect.stringContaining('no such program') });
});
