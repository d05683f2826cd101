import { type HrTime, ValueType } from '@opentelemetry/api';
import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { JsonMetricsSerializer } from '@opentelemetry/otlp-transformer';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import {
  AggregationTemporality,
  DataPointType,
  type MetricData,
  type ResourceMetrics,
} from '@opentelemetry/sdk-metrics';
import type { Attributes, Metric } from './metric.ts';

// The only file that loads OpenTelemetry, and it is imported only when metrics are asked for.
// The build bundles it (bundle.config.js), so take nothing but types from the rest of the project.

const POINT_TYPES = { counter: DataPointType.SUM, gauge: DataPointType.GAUGE, histogram: DataPointType.HISTOGRAM };

export function prometheusText(metrics: readonly Metric[], nowMs: number): string {
  const serializer = new PrometheusSerializer(undefined, false, undefined, true, true);
  return `${serializer.serialize(resourceMetricsOf(withPrometheusNames(metrics), {}, nowMs))}\n`;
}

/** OTLP requests in JSON, each with at most `maxPoints`. */
export function otlpBodies(
  metrics: readonly Metric[],
  resource: Attributes,
  maxPoints: number,
  nowMs: number,
): Uint8Array[] {
  const batches: Metric[][] = [];
  let room = 0;
  for (const metric of metrics) {
    for (let from = 0; from < metric.points.length; ) {
      if (room === 0) {
        batches.push([]);
        room = maxPoints;
      }
      const points = metric.points.slice(from, from + room);
      batches.at(-1)?.push({ ...metric, points });
      from += points.length;
      room -= points.length;
    }
  }
  return batches.map(
    (batch) => JsonMetricsSerializer.serializeRequest(resourceMetricsOf(batch, resource, nowMs)) as Uint8Array,
  );
}

/** As OpenTelemetry specifies for Prometheus: underscores for dots, and the unit and `total` as suffixes. */
export function withPrometheusNames(metrics: readonly Metric[]): Metric[] {
  const plain = (name: string): string => name.replaceAll('.', '_');
  return metrics.map(({ name, unit, points, ...metric }) => ({
    ...metric,
    name: plain(name) + (unit === 's' ? '_seconds' : '') + (metric.type === 'counter' ? '_total' : ''),
    points: points.map((point) => ({
      ...point,
      attributes: Object.fromEntries(Object.entries(point.attributes).map(([key, value]) => [plain(key), value])),
    })),
  }));
}

function resourceMetricsOf(metrics: readonly Metric[], resource: Attributes, nowMs: number): ResourceMetrics {
  const data = metrics
    .filter(({ points }) => points.length > 0)
    .map(({ name, type, description, unit = '', points }) => ({
      descriptor: { name, description, unit, valueType: ValueType.DOUBLE },
      aggregationTemporality: AggregationTemporality.CUMULATIVE,
      dataPointType: POINT_TYPES[type],
      isMonotonic: true,
      dataPoints: points.map(({ attributes, value, sinceMs }) => ({
        attributes,
        value,
        // Cloud Monitoring refuses a cumulative point that starts when it ends.
        startTime: hrTimeOf(sinceMs === undefined ? nowMs : sinceMs - 1),
        endTime: hrTimeOf(nowMs),
      })),
    }));
  return {
    resource: resourceFromAttributes(resource).merge(detectResources({ detectors: [envDetector] })),
    scopeMetrics: [{ scope: { name: 'quotaline' }, metrics: data as MetricData[] }],
  };
}

function hrTimeOf(atMs: number): HrTime {
  return [Math.floor(atMs / 1000), Math.floor(atMs % 1000) * 1e6];
}
