// Calls a second through run(), with RPM, TPM and RPD counted, beside Bottleneck and p-queue, in two shapes of load;
// and how the time to drain a queue grows with its length.
import { join } from 'node:path';
import { createGovernor } from '../dist/node.js';
import { folder, MODEL, median, ROOMY_LIMITS, round } from './support/harness.mjs';
import { importPeer } from './support/peers.mjs';

const CALLERS = 256;
const BACKLOG = 80_000;
const ROUNDS = 7;
/** The newest for Node 20, and the one before, which is faster. */
const P_QUEUE_VERSIONS = ['9.3.5', '8.1.1'];
const Bottleneck = await importPeer('bottleneck');
const work = async () => 1;

function governed(store, limits = ROOMY_LIMITS) {
  const governor = createGovernor({ store, limits: { [MODEL]: limits } });
  return () => governor.run({ model: MODEL, inputTokens: 250, apiKey: 'bench-key' }, work);
}

function bottleneck() {
  const limiter = new Bottleneck({ reservoir: 1e9, reservoirRefreshAmount: 1e9, reservoirRefreshInterval: 60_000 });
  return () => limiter.schedule(work);
}

async function pQueues() {
  const calls = {};
  for (const version of P_QUEUE_VERSIONS) {
    const PQueue = await importPeer('p-queue', version);
    const queue = new PQueue({ intervalCap: 1e9, interval: 60_000 });
    calls[`p-queue ${version}`] = () => queue.add(work);
  }
  return calls;
}

async function fromCallers(call) {
  const startMs = performance.now();
  let done = 0;
  const caller = async () => {
    do {
      for (let count = 0; count < 4; count++, done++) await call();
    } while (performance.now() < startMs + 1000);
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
  return (1000 * done) / (performance.now() - startMs);
}

async function fromBacklog(call) {
  const startMs = performance.now();
  await Promise.all(Array.from({ length: BACKLOG }, call));
  return (1000 * BACKLOG) / (performance.now() - startMs);
}

async function compare(title, perSecond, peers) {
  const subjects = {
    'Quotaline, SQLite': governed(join(folder, `${perSecond.name}.db`)),
    'Quotaline, memory': governed('memory'),
    ...peers,
  };
  const rates = Object.fromEntries(Object.keys(subjects).map((name) => [name, []]));
  for (let count = 0; count < ROUNDS; count++) {
    for (const [name, call] of Object.entries(subjects)) rates[name].push(await perSecond(call));
  }
  const ratio = (name, peer) => round(median(rates[name].map((rate, index) => rate / rates[peer][index])));
  const rowOf = (name) => ({
    'calls a second': round(median(rates[name])),
    ...Object.fromEntries(Object.keys(peers).map((peer) => [`× ${peer}`, ratio(name, peer)])),
  });
  console.log(title);
  console.table(Object.fromEntries(Object.keys(subjects).map((name) => [name, rowOf(name)])));
}

await compare(`${CALLERS} callers in a loop`, fromCallers, { Bottleneck: bottleneck(), ...(await pQueues()) });
// Bottleneck would need minutes for each turn.
await compare(`${BACKLOG} calls at once`, fromBacklog, await pQueues());

const drains = {};
for (const length of [10_000, 100_000, 500_000]) {
  const call = governed(join(folder, `${length}.db`), { ...ROOMY_LIMITS, concurrency: 100 });
  const startMs = performance.now();
  await Promise.all(Array.from({ length }, call));
  drains[`${length} queued at once`] = { 'µs a call': round((1000 * (performance.now() - startMs)) / length) };
}
console.table(drains);
process.exit();
