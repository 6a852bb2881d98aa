import { isIP } from 'node:net';
import { resolveHostPath } from '../../options/mounts.js';
import {
  count,
  fields,
  listOf,
  mapOf,
  matching,
  numberWhere,
  oneOf,
  type Parser,
  satisfying,
  text,
  timeout,
} from '../../options/schema.js';

/** docs/kubernetes.md has every default. */
export interface KubernetesOptions {
  /** Default: the context's. */
  namespace?: string;
  /** Default: the one that is current at first use. */
  context?: string;
  kubeconfig?: string;
  /** A kubectl to make every call with: a path, or a bare name to look for on PATH. Default: calls are direct. */
  binary?: string;
  storageClassName?: string;
  /** The size of each new disk workspace. */
  storageMb?: number;
  runtimeClassName?: string;
  nodeSelector?: Readonly<Record<string, string>>;
  tolerations?: readonly {
    key?: string;
    operator?: 'Equal' | 'Exists';
    value?: string;
    effect?: 'NoSchedule' | 'PreferNoSchedule' | 'NoExecute';
    tolerationSeconds?: number;
  }[];
  /** For each pod. */
  annotations?: Readonly<Record<string, string>>;
  /** The names of Secrets in the namespace. */
  imagePullSecrets?: readonly string[];
  /** Ranges of the cluster's nodes, pods or services that look public, for a `'public'` network to close. */
  clusterRanges?: readonly string[];
  /** What the scheduler reserves for each sandbox. Never more than the sandbox's own limits. */
  requests?: { cpus?: number; memoryMb?: number };
  /** How long a pod may take to start, unless it is pulling its image. */
  startTimeoutMs?: number;
  /** How long a supervisor that has gone silent keeps what it holds. */
  leaseMs?: number;
  /** How long a `turn` or `session` pod waits for its owner once their connection has broken. */
  reconnectMs?: number;
}

const objectName = matching(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, 'a Kubernetes name (a-z, 0-9, - and .)');
const labelValue = satisfying('a string', (value) => typeof value === 'string');

function isRange(value: unknown): value is string {
  const [, address = '', bits] = /^([^/%]+)\/([1-9]\d{0,2})$/.exec(typeof value === 'string' ? value : '') ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

const parse = fields({
  namespace: matching(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'a namespace (at most 63 of a-z, 0-9 and -)'),
  context: text,
  kubeconfig: (value, path) => resolveHostPath(text(value, path)),
  binary: text,
  storageClassName: objectName,
  storageMb: numberWhere('a whole number above 0', (value) => Number.isSafeInteger(value) && value > 0),
  runtimeClassName: objectName,
  nodeSelector: mapOf(text, labelValue),
  tolerations: listOf(
    fields({
      key: text,
      operator: oneOf('Equal', 'Exists'),
      value: labelValue,
      effect: oneOf('NoSchedule', 'PreferNoSchedule', 'NoExecute'),
      tolerationSeconds: count,
    }),
  ),
  annotations: mapOf(matching(/^(?!sandkeeper\.)\S+$/, 'a name that does not start with "sandkeeper."'), labelValue),
  imagePullSecrets: listOf(objectName),
  clusterRanges: listOf(satisfying('a range, such as 203.0.113.0/24', isRange)),
  requests: fields({ cpus: numberWhere('0 or more', (value) => value >= 0 && value < Infinity), memoryMb: count }),
  startTimeoutMs: timeout,
  leaseMs: numberWhere('milliseconds, from 3000 to a day', (value) => value >= 3000 && value <= 86_400_000),
  reconnectMs: numberWhere('milliseconds, from 2000 to an hour', (value) => value >= 2000 && value <= 3_600_000),
} satisfies Record<keyof KubernetesOptions, Parser<unknown>>);

export const DEFAULTS = { storageMb: 10_240, startTimeoutMs: 120_000, leaseMs: 60_000, reconnectMs: 30_000 };

export type ClusterSettings = KubernetesOptions & typeof DEFAULTS;

export function parseOptions(options: unknown): ClusterSettings {
  return { ...DEFAULTS, ...parse(options, 'kubernetes()') };
}
