#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { unsigned } from '../governor/error.ts';

interface CommandModule {
  define(command: Command): void;
}

// Only the command that was asked for is loaded, so that each starts quickly.
const COMMANDS: Record<string, { summary: string; load: () => Promise<CommandModule> }> = {
  serve: { summary: 'run the gateway', load: () => import('./serve.ts') },
  run: { summary: 'answer every row of a table', load: () => import('./run.ts') },
  exec: { summary: 'run a program with its Gemini calls governed', load: () => import('./exec.ts') },
  emulate: { summary: 'run a local Gemini with quotas and faults', load: () => import('./emulate.ts') },
  demo: { summary: 'see the governor beside plain retries, with no key', load: () => import('./demo.ts') },
  status: { summary: 'show use against every limit, now', load: () => import('./status.ts') },
  usage: { summary: "total a day's or month's calls, tokens and cost", load: () => import('./usage.ts') },
  alerts: { summary: 'send a test alert', load: () => import('./alerts.ts') },
  explain: { summary: 'say why an error happened and what will help', load: () => import('./explain.ts') },
  limits: { summary: 'list known limits, or import them from AI Studio', load: () => import('./limits.ts') },
  init: { summary: 'write a first config', load: () => import('./init.ts') },
  plan: { summary: 'work out whether a load fits a quota and a budget', load: () => import('./plan.ts') },
  loadtest: { summary: 'try a load through the governor', load: () => import('./loadtest.ts') },
  runbook: { summary: 'write a runbook from the config and the ledger', load: () => import('./runbook.ts') },
};

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };
const program = new Command('quotaline')
  .description("A quota governor for Google's Gemini API.")
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError('Add --help to see the options.');

const [first, second] = process.argv.slice(2);
for (const [name, { summary, load }] of Object.entries(COMMANDS)) {
  const command = program.command(name).summary(summary);
  if (name === (first === 'help' ? second : first)) (await load()).define(command);
}

try {
  await program.parseAsync();
} catch (error) {
  console.error(`quotaline: ${error instanceof Error ? unsigned(error) : error}`);
  process.exit(1);
}
