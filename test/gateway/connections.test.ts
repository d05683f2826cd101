import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, it, onTestFinished, vi } from 'vitest';
import { emulatorFor, GENERATE, gatewayFor, prompt, send } from '../support/servers.ts';

async function open(config) {
  const gateway = await gatewayFor({
    projects: { main: { keys: 'lent-key', baseUrl: (await emulatorFor()).url, limits: { '*': { rpm: 1 } } } },
    ...config,
  });
  const write = (text) => {
    const socket = connect(new URL(gateway.url).port, '127.0.0.1');
    onTestFinished(() => socket.destroy());
    socket.write(text);
    return socket;
  };
  return { ...gateway, write };
}
const head = (length, more = '') =>
  `POST ${GENERATE} HTTP/1.1\r\nhost: localhost\r\n${more}content-length: ${length}\r\n\r\n`;

it('a body that is promised and not sent takes no room from others', async () => {
  const { url, write } = await open({ maxBodySize: 1000, maxQueuedSize: 1000 });
  await write(head(1000, 'expect: 100-continue\r\n')).iterator({ destroyOnReturn: false }).next();
  expect((await send(url + GENERATE)).status).toBe(200);
});

it('pipelined calls leave the queue with their client', async () => {
  const { url, engine, write } = await open({});
  await send(url + GENERATE);
  const waiting = async () => (await engine.quota.status()).waiting.map(({ calls }) => calls);
  const socket = write((head(prompt().length) + prompt()).repeat(3));
  await expect.poll(waiting).toEqual([3]);
  socket.destroy();
  await expect.poll(waiting).toEqual([]);
});

it.each(['', '{"contents"'])('a client that stalls after %j of its body is dropped', async (start) => {
  const { engine, write } = await open({});
  const after = vi.spyOn(engine.clock, 'after');
  const closed = once(write(head(1000) + start).resume(), 'close');
  const minuteTimer = () => after.mock.calls.findLast(([delayMs]) => delayMs === 60_000);
  await expect.poll(minuteTimer).toBeDefined();
  minuteTimer()[1]();
  await closed;
});
