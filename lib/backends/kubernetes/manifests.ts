import type { CreateRequest, Labels } from '../../contract/backend.js';
import type { Spec } from '../../contract/spec.js';
import { TRUST_PROGRAM } from '../../link/reach/programs.js';
import { digest, LABEL } from '../../policy/identity.js';
import { addedCapabilities, dataFolders, RUN_DIRECTORY, tmpfsMounts } from '../../policy/layout.js';
import { type Draft, fittingLabels, KINDS, type Pod, type Resource } from './objects.js';
import type { ClusterSettings } from './options.js';
import { mebibytes, millicores } from './quantities.js';

export const CONTAINER = 'sandbox';
export const WALLS_CONTAINER = 'walls';
/** The label that says what limits a pod's network: `policy` or `fence`. */
export const WALL = 'sandkeeper.wall';
/** The label that a pod's policies select. One create may take several pods, and a policy outlives its own by a moment. */
export const WALL_ID = 'sandkeeper.wall-id';
/** The annotation with all of a pod's labels: many don't fit a Kubernetes label. */
export const ALL_LABELS = 'sandkeeper.labels';
/** The label of a pod that any sweep may remove once it has ended, or if it is never let through its gate. */
export const DISPOSABLE = 'sandkeeper.disposable';
/** Keeps a pod from being scheduled until its Secret exists. */
export const GATE = 'sandkeeper/companions';

const DEFAULT_REQUESTS = { cpus: 0.01, memoryMb: 32 };
/** An eviction loses the container's files, so it must come well after the agent has stopped the writers. */
export const EVICTION_MARGIN_MB = 2048;
const KEPT_DIRECTORY = '/var/lib/sandkeeper';
const KEEPER_PID_FILE = `${RUN_DIRECTORY}/keeper`;

export interface PodDraft extends Draft {
  spec: {
    containers: [{ volumeMounts: object[]; [field: string]: unknown }];
    initContainers?: object[];
    volumes: object[];
    securityContext: object;
    [field: string]: unknown;
  };
}

/** The kubelet would expand `$(NAME)` and `$$`. */
export const literal = (text: string): string => text.split('$').join('$$');

/** Ours hold no secret. */
function splitEnv({ env }: CreateRequest): Record<'open' | 'secret', [string, string][]> {
  const isOurs = ([name]: [string, string]): boolean => name.startsWith('_SANDKEEPER_');
  const entries = Object.entries(env);
  return { open: entries.filter(isOurs), secret: entries.filter((entry) => !isOurs(entry)) };
}

/** Those of an earlier pod with the same name may not have been collected yet. */
const companionName = ({ name, labels }: CreateRequest): string =>
  `${name}-${labels[LABEL.creation]}-${digest(4, labels[LABEL.workdir], labels[WALL_ID])}`;

function resourcesOf({ cpus, memoryMb, diskMb }: Spec, settings: ClusterSettings): object {
  const wanted = { ...DEFAULT_REQUESTS, ...settings.requests };
  return {
    limits: {
      ...(cpus > 0 && { cpu: millicores(cpus) }),
      ...(memoryMb > 0 && { memory: mebibytes(memoryMb) }),
      ...(diskMb > 0 && { 'ephemeral-storage': mebibytes(diskMb + EVICTION_MARGIN_MB) }),
    },
    // Left out, each would be its limit, and a mostly idle sandbox would reserve all of that.
    requests: {
      cpu: millicores(Math.min(wanted.cpus, cpus || Infinity)),
      memory: mebibytes(Math.min(wanted.memoryMb, memoryMb || Infinity)),
      ...(diskMb > 0 && { 'ephemeral-storage': '0' }),
    },
  };
}

function storageOf({ spec, data }: CreateRequest): { volumes: object[]; volumeMounts: object[] } {
  const inMemory = [
    // A volume there would hide the folders that the image's services look for.
    ...tmpfsMounts(spec, [{ target: '/run' }]),
    ...(spec.shmMb > 0 ? [{ target: '/dev/shm', sizeMb: spec.shmMb }] : []),
  ].map(({ target, sizeMb }, index) => ({ name: `memory-${index}`, target, sizeLimit: mebibytes(sizeMb) }));
  const folders = data ? dataFolders([]) : [];
  return {
    volumes: [
      ...inMemory.map(({ name, sizeLimit }) => ({ name, emptyDir: { medium: 'Memory', sizeLimit } })),
      { name: 'kept', emptyDir: {} },
      ...(data ? [{ name: 'data', persistentVolumeClaim: { claimName: data.source } }] : []),
    ],
    volumeMounts: [
      ...inMemory.map(({ name, target }) => ({ name, mountPath: target })),
      // No exec can be root here, so this is how a sandbox of another user gets to write it.
      { name: 'kept', mountPath: KEPT_DIRECTORY },
      ...folders.map(({ folder, target }) => ({ name: 'data', mountPath: target, subPath: folder })),
    ],
  };
}

function processOf(request: CreateRequest): object {
  const keeper = [`echo $$ >${KEEPER_PID_FILE}`, TRUST_PROGRAM, request.keeper].join('\n');
  const runsEntrypoint = request.spec.entrypoint === 'image';
  const { open, secret } = splitEnv(request);
  // An image's entrypoint may clear the environment. Otherwise the keeper goes there, out of sight of `pgrep -f`.
  if (!runsEntrypoint) open.push(['_SANDKEEPER_KEEPER', keeper]);
  // The keeper ignores TERM, so every removal would otherwise sit out the grace period.
  const endKeeper = `read -r pid <${KEEPER_PID_FILE} && kill -s KILL "$pid"`;
  return {
    ...(runsEntrypoint
      ? { args: ['/bin/sh', '-c', literal(keeper)] }
      : { command: ['/bin/sh', '-c', 'eval "$_SANDKEEPER_KEEPER"'] }),
    env: open.map(([name, value]) => ({ name, value: literal(value) })),
    envFrom: secret.length > 0 ? [{ secretRef: { name: companionName(request) } }] : [],
    lifecycle: { preStop: { exec: { command: ['/bin/sh', '-c', endKeeper] } } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
  };
}

export function podManifest(request: CreateRequest, settings: ClusterSettings): PodDraft {
  const { name, spec, removeOnExit } = request;
  const labels = { ...request.labels, [LABEL.unenforced]: spec.pids > 0 ? 'pids' : '' };
  const isGated = companionsOf(request).length > 0;
  const [runAsUser, runAsGroup] = spec.user?.split(':').map(Number) ?? [];
  // They do nothing for another user, and without them the pod passes the `restricted` level.
  const add = runAsUser ? undefined : addedCapabilities(spec);
  const { volumes, volumeMounts } = storageOf(request);
  const container = {
    name: CONTAINER,
    image: spec.image,
    imagePullPolicy: { missing: 'IfNotPresent', always: 'Always', never: 'Never' }[spec.pull],
    ...processOf(request),
    volumeMounts,
    resources: resourcesOf(spec, settings),
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'], add } },
  };
  return {
    metadata: {
      name,
      labels: { ...fittingLabels(labels), ...((removeOnExit || isGated) && { [DISPOSABLE]: '1' }) },
      annotations: { ...settings.annotations, [ALL_LABELS]: JSON.stringify(labels) },
    },
    spec: {
      containers: [container],
      volumes,
      restartPolicy: 'Never',
      // With 0 the API server would drop the pod, and its NetworkPolicy with it, while its processes still ran.
      terminationGracePeriodSeconds: 1,
      // Makes the pause container pid 1, and it reaps orphans.
      shareProcessNamespace: true,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: {
        runAsUser,
        runAsGroup,
        runAsNonRoot: runAsUser ? true : undefined,
        // Opens the claim to the sandbox's user, also to one that only the image names.
        fsGroup: runAsGroup ?? 0,
        fsGroupChangePolicy: 'OnRootMismatch',
        seccompProfile: { type: 'RuntimeDefault' },
      },
      schedulingGates: isGated ? [{ name: GATE }] : undefined,
      runtimeClassName: settings.runtimeClassName,
      nodeSelector: settings.nodeSelector,
      tolerations: settings.tolerations,
      imagePullSecrets: settings.imagePullSecrets?.map((secret) => ({ name: secret })),
    },
  };
}

/** What a pod needs beside itself. */
export function companionsOf(request: CreateRequest): { resource: Resource; content: object }[] {
  const { secret } = splitEnv(request);
  const data = Object.fromEntries(secret.map(([name, value]) => [name, Buffer.from(value).toString('base64')]));
  return secret.length > 0 ? [{ resource: 'secrets', content: { immutable: true, data } }] : [];
}

/** The pod owns its companions from their first moment, so the cluster deletes them with it whatever becomes of us. */
export function companionMetadata(request: CreateRequest, { metadata: { name, uid } }: Pod): Draft['metadata'] {
  const names: string[] = [LABEL.managed, LABEL.format, LABEL.profile, LABEL.key, LABEL.scope, LABEL.id];
  const labels: Labels = Object.fromEntries(Object.entries(request.labels).filter(([label]) => names.includes(label)));
  return { name: companionName(request), labels, ownerReferences: [{ ...KINDS.pods, name, uid }] };
}
