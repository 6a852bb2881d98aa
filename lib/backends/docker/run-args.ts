import { join } from 'node:path';
import { DOOR } from '../../policy/layout.js';
import type { Startup } from './contents/startup.js';
import type { Storage } from './contents/storage.js';
import { hardeningArgs } from './hardening.js';
import { identityArgs } from './identity-args.js';
import type { Launch } from './launch.js';
import { labelsFor, limitArgs } from './limit-args.js';
import { imageVolumeArgs, managedMountArg, mountArg } from './mount-args.js';
import { networkArgs } from './network.js';
import { layeredMountArg } from './snapshots/layers.js';

function storageArgs(launch: Launch, { folders, tmpfs, imageVolumes, hidden, user }: Storage): string[] {
  const { request, settings, facts } = launch;
  return [
    ...tmpfs.map(({ target, sizeMb, exec, shared }) => {
      // On Docker the sandbox's own user fills it, and some runc versions ignore the mode.
      const owner = hidden.has(target) && user.uid !== 0 && !facts.isPodman ? `,uid=${user.uid}` : '';
      return `--tmpfs=${target}:rw,nosuid,${exec ? 'exec' : 'noexec'},size=${sizeMb}m,mode=${shared ? 1777 : 755}${owner}`;
    }),
    ...folders.map(
      (it) =>
        layeredMountArg(launch, it) ?? managedMountArg(join(request.data?.source ?? '', it.folder), it.target, launch),
    ),
    ...(request.agentFolder ? [managedMountArg(request.agentFolder, DOOR, launch, true)] : []),
    ...request.mounts.map((mount) => mountArg(mount, settings, facts)),
    ...imageVolumeArgs(imageVolumes, request.labels, facts),
  ];
}

export function runArgs(launch: Launch, storage: Storage, startup: Startup, envArgs: readonly string[]): string[] {
  const { request, settings } = launch;
  const identity = identityArgs(request.name, labelsFor(launch), launch.image);
  return [
    ...['run', '--detach', '--pull=never', '--no-healthcheck', '--log-driver=none', '--stop-timeout=1'],
    ...(request.removeOnExit ? ['--rm'] : []),
    ...hardeningArgs(launch),
    ...limitArgs(request.spec, launch.facts, settings.extraArgs),
    ...networkArgs(launch),
    ...storageArgs(launch, storage),
    ...envArgs,
    ...startup.flags,
    ...identity,
    // The last of a flag wins, so ours come again, behind a spare one for a flag that lacks its value to swallow.
    ...(settings.extraArgs.words.length > 0 ? [...settings.extraArgs.words, '--detach', ...identity] : []),
    ...startup.main,
  ];
}
