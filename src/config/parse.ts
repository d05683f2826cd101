import { safeParse } from 'valibot';
import { normalizeModel } from '../gemini/model-name.ts';
import {
  type Config,
  type CredentialConfig,
  DEFAULT_TASK,
  type ProjectConfig,
  type RetryConfig,
  type TaskConfig,
} from './config.ts';
import { crossCheck } from './cross-checks.ts';
import type { ConfigInput } from './input.ts';
import { describeIssue } from './issues.ts';
import { ConfigError } from './mistakes.ts';
import { mergeLimits, toPerModel } from './per-model.ts';
import {
  type CheckedConfig,
  type CheckedProject,
  type CheckedRetry,
  type CheckedTask,
  configSchema,
} from './schema.ts';

export type { ConfigInput };
export { ConfigError };

const DEFAULT_RETRY: RetryConfig = { retries: 6, initialDelayMs: 1000, maxDelayMs: 32_000, jitter: 'full' };

/** Checks a config and fills in its defaults. Throws a `ConfigError` that lists every mistake. */
export function parseConfig(input: ConfigInput = {}): Config {
  const result = safeParse(configSchema, input);
  const mistakes = [...(result.issues ?? []).map(describeIssue), ...crossCheck(input)];
  if (!result.success || mistakes.length > 0) throw new ConfigError(mistakes);
  return resolveConfig(result.output);
}

function resolveConfig(config: CheckedConfig): Config {
  const { flex = 0.5, priority = 1.8, batch = 0.5 } = config.priceMultipliers ?? {};
  const tasks = Object.entries({ [DEFAULT_TASK]: {}, ...config.tasks });
  return {
    projects: Object.entries(config.projects ?? {}).map(([name, project]) => resolveProject(name, project)),
    baseUrl: config.baseUrl,
    limits: toPerModel(config.limits ?? {}),
    tasks: new Map(tasks.map(([name, task]) => [name, resolveTask(name, task, config)])),
    clients: Object.entries(config.clients ?? {}).map(([name, client]) => ({
      name,
      token: client.token,
      tasks: client.task ?? [DEFAULT_TASK],
      admin: client.admin ?? false,
      budget: client.budget ?? {},
    })),
    routes: new Map(
      Object.entries(config.routes ?? {}).map(([name, { rules = [], model, fallbacks = [], fallbackAfter = 2000 }]) => [
        normalizeModel(name),
        { rules, model, fallbacks, fallbackAfterMs: fallbackAfter },
      ]),
    ),
    store: config.store,
    safetyMargin: config.safetyMargin ?? 0,
    budget: config.budget ?? {},
    prices: toPerModel(config.prices ?? {}).map(({ pattern, value }) => ({
      pattern,
      value: { ...value, cached: value.cached ?? value.input },
    })),
    priceMultipliers: { flex, priority, batch },
    metrics: config.metrics ?? {},
    alerts: { slack: config.alerts?.slack ?? [], webhook: config.alerts?.webhook ?? [] },
    maxBodyBytes: config.maxBodySize ?? 128 * 2 ** 20,
    maxQueuedBytes: config.maxQueuedSize ?? 2 ** 30,
    maxQueuedCalls: config.maxQueuedCalls ?? 1_000_000,
  };
}

function resolveProject(name: string, project: CheckedProject): ProjectConfig {
  const { keys = [], serviceAccount = [], auth = 'caller', projectId, location } = project;
  const listed: CredentialConfig[] = [
    ...[...new Set(keys)].map((secret) => ({ kind: 'key' as const, secret })),
    ...[...new Set(serviceAccount)].map((secret) => ({ kind: 'service-account' as const, secret })),
  ];
  return {
    name,
    entryPoint: project.entryPoint ?? 'developer',
    credentials: listed.length > 0 ? listed : [{ kind: auth, secret: `${auth} ${projectId}` }],
    scope: projectId === undefined ? undefined : { project: projectId, location },
    sharesQuota: project.sharesQuota,
    baseUrl: project.baseUrl,
    limits: toPerModel(project.limits ?? {}),
    reserve: project.reserve ?? false,
    owner: project.owner,
    freeTier: project.freeTier ?? false,
    budget: project.budget ?? {},
    spendLimitUsd: project.spendLimitUsd,
  };
}

function resolveTask(name: string, task: CheckedTask, defaults: CheckedConfig): TaskConfig {
  // The task's own entries come first, so that even its `*` beats a top-level entry for one model.
  const timeouts = (key: 'timeout' | 'firstEventTimeout'): TaskConfig['timeoutMs'] =>
    [task, defaults].flatMap((owner) => toPerModel(owner[key] ?? {}));
  return {
    name,
    priority: task.priority ?? 'normal',
    weight: task.weight ?? 1,
    limits: mergeLimits([task]),
    reservedShare: task.reservedShare ?? 0,
    projects: task.projects,
    models: task.models,
    lanes: task.lanes,
    timeoutMs: timeouts('timeout'),
    firstEventTimeoutMs: timeouts('firstEventTimeout'),
    maxWaitMs: task.maxWait,
    budget: task.budget ?? {},
    cache: task.cache ?? false,
    retry: resolveRetry(resolveRetry(DEFAULT_RETRY, defaults.retry), task.retry),
  };
}

/** An inherited delay gives way to the one that is set here, so the first never exceeds the longest. */
function resolveRetry(inherited: RetryConfig, own: CheckedRetry = {}): RetryConfig {
  const maxDelayMs = own.maxDelay ?? Math.max(inherited.maxDelayMs, own.initialDelay ?? 0);
  return {
    retries: own.retries ?? inherited.retries,
    initialDelayMs: own.initialDelay ?? Math.min(inherited.initialDelayMs, maxDelayMs),
    maxDelayMs,
    jitter: own.jitter ?? inherited.jitter,
  };
}
