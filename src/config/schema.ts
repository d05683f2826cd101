import * as v from 'valibot';
import { ENTRY_POINTS } from '../gemini/entry-points.ts';
import { LANES } from '../gemini/lane.ts';
import { PRIORITIES } from './config.ts';
import type * as input from './input.ts';
import { THINKING } from './input.ts';
import { mapOf, oneOrByModel, oneOrMore, type Schema, section } from './structure.ts';
import * as value from './values.ts';

/** Keeps the schema's keys the same as those of the type that editors show, which also describes them. */
type ShapeOf<Input> = Record<keyof Input, Schema>;

const limits = {
  rpm: value.limit,
  tpm: value.limit,
  rpd: value.limit,
  tpd: value.limit,
  ipm: value.limit,
  concurrency: value.limit,
} satisfies ShapeOf<input.LimitsInput>;

const modelLimits = section({
  ...limits,
  priorityRpm: value.limit,
  priorityTpm: value.limit,
  batchTokens: value.limit,
  batchJobs: value.limit,
} satisfies ShapeOf<input.ModelLimitsInput>);

const budget = section({
  dailyUsd: value.dollars,
  monthlyUsd: value.dollars,
} satisfies ShapeOf<input.BudgetInput>);

const price = section(
  {
    input: value.price,
    output: value.price,
    cached: value.price,
    perImage: value.price,
    perVideoSecond: value.price,
    cacheStorage: value.price,
  } satisfies ShapeOf<input.PriceInput>,
  ['input', 'output'],
);

const priceMultipliers = section({
  flex: value.weight,
  priority: value.weight,
  batch: value.weight,
} satisfies ShapeOf<input.PriceMultipliersInput>);

const upstream = {
  baseUrl: value.baseUrl,
  limits: mapOf(modelLimits),
};

const retry = section({
  retries: value.count,
  initialDelay: value.pause,
  maxDelay: value.duration,
  jitter: value.choice(['full', 'decorrelated']),
} satisfies ShapeOf<input.RetryInput>);

const patience = {
  timeout: oneOrByModel(value.duration),
  firstEventTimeout: oneOrByModel(value.duration),
  retry,
} satisfies ShapeOf<input.PatienceInput>;

const project = section({
  keys: oneOrMore(value.secret),
  entryPoint: value.choice(ENTRY_POINTS),
  projectId: value.projectId,
  location: value.location,
  serviceAccount: oneOrMore(value.path),
  auth: value.choice(['adc', 'caller']),
  sharesQuota: value.name,
  owner: value.name,
  freeTier: value.flag,
  budget,
  spendLimitUsd: value.dollars,
  ...upstream,
  reserve: value.flag,
} satisfies ShapeOf<input.ProjectInput>);

const task = section({
  priority: value.choice(PRIORITIES),
  weight: value.weight,
  ...limits,
  reservedShare: value.share,
  projects: oneOrMore(value.name),
  models: oneOrMore(value.model),
  lanes: oneOrMore(value.choice(LANES)),
  maxWait: value.durationOrZero,
  cache: value.flag,
  budget,
  ...patience,
} satisfies ShapeOf<input.TaskInput>);

const client = section(
  {
    token: value.secret,
    task: oneOrMore(value.name),
    admin: value.flag,
    budget,
  } satisfies ShapeOf<input.ClientInput>,
  ['token'],
);

const fallbacks = oneOrMore(value.modelId);

const rule = section(
  {
    model: value.modelId,
    fallbacks,
    task: oneOrMore(value.name),
    minTokens: value.count,
    maxTokens: value.limit,
    thinking: oneOrMore(value.choice(THINKING)),
    tools: value.flag,
    words: oneOrMore(value.name),
  } satisfies ShapeOf<input.RuleInput>,
  ['model'],
);

const route = section(
  {
    rules: v.array(rule, 'must be a list, with "- " before each rule.'),
    model: value.modelId,
    fallbacks,
    fallbackAfter: value.pauseOrZero,
  } satisfies ShapeOf<input.RouteInput>,
  ['model'],
);

const otlp = section({ url: value.url, headers: mapOf(value.headerText) } satisfies ShapeOf<input.OtlpInput>, ['url']);

const cloudMonitoring = section(
  {
    projectId: value.projectId,
    serviceAccount: value.path,
    url: value.url,
  } satisfies ShapeOf<input.CloudMonitoringInput>,
  ['projectId'],
);

const metrics = section({ otlp, cloudMonitoring } satisfies ShapeOf<input.MetricsInput>);

const alerts = section({
  slack: oneOrMore(value.url),
  webhook: oneOrMore(value.url),
} satisfies ShapeOf<input.AlertsInput>);

export const configSchema = section({
  projects: mapOf(project),
  ...upstream,
  tasks: mapOf(task),
  clients: mapOf(client),
  routes: mapOf(route),
  store: value.store,
  safetyMargin: value.margin,
  budget,
  prices: mapOf(price),
  priceMultipliers,
  ...patience,
  metrics,
  alerts,
  maxBodySize: value.size,
  maxQueuedSize: value.size,
  maxQueuedCalls: value.limit,
} satisfies ShapeOf<input.ConfigInput>);

export type CheckedConfig = v.InferOutput<typeof configSchema>;
export type CheckedTask = v.InferOutput<typeof task>;
export type CheckedRetry = v.InferOutput<typeof retry>;
export type CheckedProject = v.InferOutput<typeof project>;
