// How soon explain and plan start, how explain grows with a log, and how long a simulated day takes.
// Run after `npm run build`: node bench/advice.mjs
import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const REPORT_PEAK = 'data:text/javascript,process.on("exit",()=>console.error("peak",process.resourceUsage().maxRSS))';
const SMALL_HEAP = '--max-old-space-size=24';
const STARTS = 21;
const MB = 2 ** 20;
const ERROR = {
  error: {
    code: 429,
    message: 'You exceeded your current quota, please check your plan and billing details.',
    status: 'RESOURCE_EXHAUSTED',
    details: [{ violations: [{ quotaId: 'GenerateRequestsPerDayPerProjectPerModel-FreeTier', quotaValue: '250' }] }],
  },
};
const QUIET_LINE = '2027-02-01T10:00:00.123Z INFO answered row 429 in 503 ms with gemini-3.5-flash\n';
const LOGS = {
  'multi-line errors': `${QUIET_LINE.repeat(20)}2027-02-01T10:00:01Z ERROR ${JSON.stringify(ERROR, null, 2)}\n`,
  'one huge line': `${'padding '.repeat(200)}${JSON.stringify(ERROR)}`,
  'no error': QUIET_LINE,
};

const folder = mkdtempSync(join(tmpdir(), 'quotaline-bench-'));

function timed(args, input = '') {
  const startMs = performance.now();
  const result = spawnSync(process.execPath, args, { cwd: folder, env: { HOME: folder }, input, encoding: 'utf8' });
  return { ...result, ms: performance.now() - startMs };
}

function starts() {
  writeFileSync(join(folder, 'quotaline.yaml'), 'limits:\n  gemini-3.5-flash: { rpm: 60 }\n');
  const commands = {
    'node -e 0': ['-e', '0'],
    explain: [CLI, 'explain'],
    plan: [CLI, 'plan', '--rpm', '60', '--tpm', '120K', '--input-tokens', '4000', '--items', '80K'],
    'plan with a config, prices and the ledger': [CLI, 'plan', '--input-tokens', '4000'],
  };
  // Taking turns spreads any other load on the machine over all of them.
  const rounds = Array.from({ length: STARTS }, () =>
    Object.values(commands).map((args) => {
      const { status, stderr, ms } = timed(args, JSON.stringify(ERROR));
      if (status !== 0) throw new Error(stderr);
      return ms;
    }),
  );
  const median = (index) => rounds.map((round) => round[index]).sort((a, b) => a - b)[STARTS >> 1];
  Object.keys(commands).forEach((name, index) => {
    console.log(`${name}: ${median(index).toFixed(0)} ms, ${(median(index) / median(0)).toFixed(1)}x`);
  });
}

function logs() {
  const path = join(folder, 'app.log');
  for (const [name, piece] of Object.entries(LOGS)) {
    for (const megabytes of [25, 100]) {
      writeFileSync(path, '');
      for (let written = 0; written < megabytes; written++) appendFileSync(path, piece.repeat(MB / piece.length));
      const { stdout, stderr, ms } = timed([SMALL_HEAP, '--import', REPORT_PEAK, CLI, 'explain', '--json', path]);
      if (!stdout && !stderr.includes('no Gemini error')) throw new Error(stderr);
      const peakMb = /peak (\d+)/.exec(stderr)[1] / 1024;
      const errors = stdout ? JSON.parse(stdout).errors : 0;
      console.log(
        `${megabytes} MB, ${name}: ${(ms / 1000).toFixed(1)} s, ${peakMb.toFixed(0)} MB at most, ${errors} errors`,
      );
    }
  }
}

function simulatedDay() {
  const flags = '-m gemini-3.5-flash --rpm 60 --tpm 120K --rate 40 --input-tokens 4000 --duration 1d --json';
  const { stdout, ms } = timed([CLI, 'loadtest', ...flags.split(' ')]);
  const { answered, requestsPerMinute } = JSON.parse(stdout);
  console.log(
    `a simulated day: ${(ms / 1000).toFixed(1)} s, ${answered} calls, ${requestsPerMinute} a minute of a planned 30`,
  );
}

try {
  starts();
  logs();
  simulatedDay();
} finally {
  rmSync(folder, { recursive: true, force: true });
}
