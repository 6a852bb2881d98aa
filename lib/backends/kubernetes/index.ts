import type { Backend } from '../../contract/backend.js';
import { anatomyOf } from './anatomy.js';
import { autoMemoryMb, withAutoMemory } from './auto-memory.js';
import { type Creating, openCluster } from './cluster.js';
import { describe } from './describe.js';
import { diagnose } from './diagnose.js';
import { checkHostAlias } from './egress.js';
import { DEFAULTS, type KubernetesOptions, parseOptions } from './options.js';
import { find, list } from './pods.js';
import { remove, removeLeftovers, removeSync } from './remove.js';
import { resize } from './resize.js';
import { alias } from './spares.js';
import { ClusterStore } from './store/cluster-store.js';
import { Walls } from './walls/index.js';
import { WorkdirKeeper } from './workdir/create.js';

/** Each sandbox is a pod, and all that supervisors must agree on is kept in its namespace. */
export function kubernetes(options?: KubernetesOptions): Backend {
  const cluster = openCluster(parseOptions(options));
  const { runtimeClassName, nodeSelector = {}, annotations = {}, tolerations, reconnectMs } = cluster.settings;
  const { storageClassName, storageMb } = cluster.settings;
  const creating: Creating = new Map();
  const keeper = new WorkdirKeeper(cluster, new Walls(cluster, creating));

  return {
    name: 'kubernetes',
    capabilities: {
      isolation: true,
      resume: false,
      execAsRoot: false,
      reconnectMs,
      honours: [
        'network',
        'publicNetwork',
        'networkRules',
        'egress',
        'user',
        'cpus',
        'memoryMb',
        'diskMb',
        'pids',
        'shmMb',
        'tmpMb',
      ],
    },
    settings: {
      runtimeClassName,
      nodeSelector: Object.entries(nodeSelector).sort(),
      annotations: Object.entries(annotations).sort(),
      tolerations: tolerations?.map((toleration) => Object.entries(toleration).sort()),
      clusterRanges: cluster.settings.clusterRanges?.toSorted(),
    },
    dataSettings: { storageClassName, storageMb: storageMb === DEFAULTS.storageMb ? undefined : storageMb },
    checkSpec: checkHostAlias,
    createStore: (context) => new ClusterStore(cluster, context),
    list: (labels, signal) => list(cluster, labels, signal),
    find: (name, signal) => find(cluster, name, signal),
    create: async (request, signal) => keeper.create(await withAutoMemory(cluster, request, signal), signal),
    exec: (pod, script) => cluster.client.exec(pod, script),
    resume: async () => false,
    resize: (container, limits, signal) => resize(cluster, container, limits, signal),
    autoMemoryMb: (container, signal) => autoMemoryMb(cluster, container, signal),
    describe: (container, signal, fits) => describe(cluster, container, signal, fits),
    remove: (containers, force, signal) => remove(cluster, containers, force, signal),
    removeSync: (selectors, timeoutMs) => removeSync(cluster, creating, selectors, timeoutMs),
    removeLeftovers: (labels, dryRun, signal) => removeLeftovers(cluster, labels, dryRun, signal),
    spares: { rename: (container, name, signal) => alias(cluster, container, name, signal) },
    snapshots: { anatomyOf: (container, signal) => anatomyOf(cluster, container, signal) },
    diagnose: (signal) => diagnose(cluster, signal),
  };
}
