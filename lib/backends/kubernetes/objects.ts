import type { Labels } from '../../contract/backend.js';
import { FORMAT, isKnownFormat } from '../../policy/format.js';
import { LABEL } from '../../policy/identity.js';

export const KINDS = {
  pods: { apiVersion: 'v1', kind: 'Pod' },
  secrets: { apiVersion: 'v1', kind: 'Secret' },
  events: { apiVersion: 'v1', kind: 'Event' },
  persistentvolumeclaims: { apiVersion: 'v1', kind: 'PersistentVolumeClaim' },
  leases: { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' },
  networkpolicies: { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
} as const;

export type Resource = keyof typeof KINDS;

/** What a Lease or a claim is for. */
export const ROLE = 'sandkeeper.role';

/** An object on its way to the cluster. */
export interface Draft {
  metadata: { name: string; labels?: Labels; annotations?: Labels; [field: string]: unknown };
  [field: string]: unknown;
}

/** An object as the cluster gives it. Here and below, only the fields that we read. */
export interface Stored {
  metadata: {
    name: string;
    uid: string;
    resourceVersion: string;
    creationTimestamp: string;
    deletionTimestamp?: string;
    deletionGracePeriodSeconds?: number;
    finalizers?: string[];
    labels?: Labels;
    annotations?: Labels;
    generation?: number;
    managedFields?: { time?: string; subresource?: string; fieldsV1?: object }[];
  };
}

export interface Explained {
  reason?: string;
  message?: string;
}

export interface ContainerState {
  waiting?: Explained;
  running?: { startedAt?: string };
  terminated?: Explained & { exitCode: number; finishedAt?: string };
}

export type Resources = Partial<
  Record<'limits' | 'requests', { cpu?: string; memory?: string; 'ephemeral-storage'?: string }>
>;

export interface ContainerStatus {
  name: string;
  imageID?: string;
  state?: ContainerState;
  resources?: Resources;
}

export interface PodContainer {
  name: string;
  image?: string;
  command?: string[];
  resources?: Resources;
  volumeMounts?: { name: string; mountPath: string }[];
}

export interface Objects extends Record<Resource, Stored> {
  pods: Stored & {
    spec: {
      schedulingGates?: { name: string }[];
      containers?: PodContainer[];
      volumes?: { name: string; emptyDir?: { sizeLimit?: string }; persistentVolumeClaim?: { claimName: string } }[];
      securityContext?: { runAsUser?: number; runAsGroup?: number };
    };
    status?: Explained & {
      phase?: string;
      conditions?: (Explained & { type: string; status: string; observedGeneration?: number })[];
      containerStatuses?: ContainerStatus[];
      initContainerStatuses?: ContainerStatus[];
      podIPs?: { ip: string }[];
      hostIPs?: { ip: string }[];
    };
  };
  events: Stored & Explained & { type?: string };
  persistentvolumeclaims: Stored & { spec: { volumeName?: string } };
  leases: Stored & { spec: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string } };
}

export type Pod = Objects['pods'];
export type Lease = Objects['leases'];

export const labelOf = ({ metadata }: Stored, name: string): string | undefined => metadata.labels?.[name];

export const isNewer = (object: Stored): boolean => !isKnownFormat(labelOf(object, LABEL.format));

export function ownLabels(scope: string, role: string): Labels {
  return { [LABEL.managed]: '1', [LABEL.format]: String(FORMAT), [LABEL.scope]: scope, [ROLE]: role };
}

const LABEL_PART = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const LABEL_PREFIX = /^(?=[^/]{1,253}\/)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*\//;

/** Those that Kubernetes takes as labels. */
export function fittingLabels(labels: Labels): Labels {
  const fits = ([name, value]: [string, string]): boolean =>
    LABEL_PART.test(name.replace(LABEL_PREFIX, '')) && (value === '' || LABEL_PART.test(value));
  return Object.fromEntries(Object.entries(labels).filter(fits));
}

export function selectorOf(labels: Labels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join(',');
}

/** When the API server last changed the object, by its own clock, rounded down to a second. */
export function writtenAt({ metadata }: Stored): number | undefined {
  const times = (metadata.managedFields ?? []).flatMap(({ time }) => (time ? [Date.parse(time)] : []));
  return times.length > 0 ? Math.max(...times) : undefined;
}
