import type { Backend } from '../../contract/backend.js';
import { checkProjectMounts } from '../../options/project.js';
import { bestRoute } from './best-route.js';
import { build } from './build.js';
import { cliRoute } from './cli-route.js';
import { Client } from './client.js';
import { removeLeftoverHelpers } from './contents/helper.js';
import { scrub } from './contents/scrub.js';
import { create } from './create.js';
import { watchForDeath } from './death-watch.js';
import { describe } from './describe/index.js';
import { diagnose } from './diagnose.js';
import { diskUse } from './disk-use.js';
import { choosesNetwork, egressClashes } from './egress-clashes.js';
import type { Engine } from './engine.js';
import { parseExtraArgs } from './extra-args.js';
import { pull } from './images.js';
import { autoMemoryMb } from './limit-args.js';
import { withMovedTag } from './moved-tags.js';
import { type DockerOptions, dockerOptions } from './options.js';
import { pullArgs } from './platform.js';
import { removeLeftoverVolumes, removeSync } from './remove.js';
import { resize } from './resize.js';
import { resume } from './resume.js';
import { snapshotsOf } from './snapshots/index.js';
import { removeLayerVolumes } from './snapshots/layers.js';
import { restore, retrofit } from './walls/raise.js';

/** Docker; or Podman, where that is what is installed. */
export function docker(options?: DockerOptions): Backend {
  return createBackend('docker', ['docker', 'podman'], options);
}

export function podman(options?: DockerOptions): Backend {
  return createBackend('podman', ['podman'], options);
}

/** `variables`, such as DOCKER_HOST, choose the engine in place of this process's. */
export function createBackend(
  name: string,
  programs: readonly string[],
  options: unknown,
  variables?: NodeJS.ProcessEnv,
): Backend {
  const { binary, extraArgs = [], pathMap = {}, snapCompat = false } = dockerOptions(options, `${name}()`);
  const extra = parseExtraArgs(extraArgs);
  const client = new Client(binary === undefined ? programs : [binary], extra.mayNameRelativePath, variables);
  // A client that the user named may be a way to any engine, or be there to see every call.
  const route = binary === undefined ? bestRoute(client) : cliRoute(client);
  const engine: Engine = { client, route, settings: { extraArgs: extra, pathMap, snapCompat }, creating: new Set() };

  return {
    name,
    capabilities: {
      isolation: true,
      resume: true,
      execAsRoot: true,
      mountsAgent: true,
      hasChosenNetwork: choosesNetwork(extra),
      honours: [
        ...(['network', 'user', 'mounts', 'egress', 'cpus', 'memoryMb', 'diskMb', 'pids', 'shmMb', 'tmpMb'] as const),
        ...(choosesNetwork(extra) ? [] : (['networkRules', 'publicNetwork'] as const)),
      ],
    },
    settings: { extraArgs, snapCompat, pathMap: Object.entries(pathMap).sort() },
    checkSpec({ project }) {
      if (project) checkProjectMounts(extra.mounts);
      return [];
    },
    checkEgress: (variables) => egressClashes(extra, variables),
    list: (labels, signal) => route.list(labels, signal),
    find: (container, signal) => route.find(container, signal),
    create: (request, signal) => create(engine, request, signal),
    walls: {
      restore: (container, door, signal) => restore(engine, container, door, signal),
      retrofit: (...args) => retrofit(engine, ...args),
    },
    pull: (image, onProgress, signal) => pull(client, pullArgs(extra), image, onProgress, signal),
    exec: (container, script, { asRoot = false } = {}) => route.exec(container, script, asRoot),
    resume: (container, signal) => resume(route, container, signal),
    resize: (container, limits, signal) => resize(engine, container, limits, signal),
    autoMemoryMb: async (_container, signal) => autoMemoryMb(await route.facts(signal), extra),
    describe: (container, signal, fits) => describe(engine, container, signal, fits),
    async remove(containers, force, signal) {
      const failures = await route.remove(containers, force, signal);
      await removeLayerVolumes(
        engine,
        containers.filter(({ id }) => !failures.has(id)),
        signal,
      );
      return failures;
    },
    removeSync: (selectors, timeoutMs, isStranger) =>
      removeSync(client, engine.creating, selectors, timeoutMs, isStranger),
    removeLeftovers: async (labels, dryRun, signal) => [
      ...(await removeLeftoverHelpers(client, labels, dryRun, signal)),
      ...(await removeLeftoverVolumes(client, labels, dryRun, signal)),
    ],
    hasImage: async (image, signal) => (await route.inspectImage(image, signal)) !== undefined,
    diskUse: (container, signal) => diskUse(route, container, signal),
    withMovedTag: (containers, signal) => withMovedTag(route, containers, signal),
    builder: {
      idOf: async (image, signal) => (await route.inspectImage(image, signal))?.id,
      build: (...args) => build(engine, ...args),
    },
    spares: {
      rename: (container, newName, signal) => route.rename(container, newName, signal),
      watchForDeath: () => watchForDeath(client),
    },
    scrub: (...args) => scrub(engine, ...args),
    diagnose: (signal) => diagnose(client, extra, signal),
    snapshots: snapshotsOf(engine),
  };
}
