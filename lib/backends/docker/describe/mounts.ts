import { posix } from 'node:path';
import type { Container } from '../../../contract/backend.js';
import type { MountOptions } from '../../../contract/spec.js';
import { CERTIFICATE_TARGET } from '../../../policy/egress.js';
import { subsetsOf } from '../../../policy/guesses.js';
import { LABEL } from '../../../policy/identity.js';
import { DOOR, isDataFolderName } from '../../../policy/layout.js';
import { type EngineSettings, enginePath } from '../options.js';
import type { Shown } from './shown.js';

/** Every mount that names its source, which is given as this process sees it. */
export function mountsOf({ Mounts, HostConfig }: Shown, { pathMap }: EngineSettings): MountOptions[] {
  const backwards = Object.fromEntries(Object.entries(pathMap).map(([ours, theirs]) => [theirs, ours]));
  return (Mounts ?? []).flatMap(({ Type, Name = '', Source = '', Destination: target = '', Mode = '', RW }) => {
    const asGiven = HostConfig.Mounts?.find(({ Target }) => Target === target)?.Source ?? Source;
    const source = Type === 'bind' ? enginePath(asGiven, backwards) : Name;
    const isAnonymous = /^([0-9a-f]{64})?$/.test(source);
    return isAnonymous
      ? []
      : [{ source, target, readOnly: !RW, relabel: Type === 'bind' && Mode.split(',').includes('z') }];
  });
}

function isDataFolder({ source }: MountOptions, { labels }: Container): boolean {
  // A spare's mounts keep the path that they had before a key took it.
  const owners = [labels[LABEL.id], `${labels[LABEL.maker]}.${labels[LABEL.creation]}`];
  return isDataFolderName(posix.basename(source)) && owners.includes(posix.basename(posix.dirname(source)));
}

/** Without SELinux, `relabel` leaves no trace. */
export function* userMounts(
  all: readonly MountOptions[],
  container: Container,
  { extraArgs }: EngineSettings,
): Generator<MountOptions[]> {
  const others = [CERTIFICATE_TARGET, DOOR, ...extraArgs.mounts.map(({ target }) => target)];
  const mounts = all.filter((mount) => !others.includes(mount.target) && !isDataFolder(mount, container));
  mounts.sort((a, b) => (a.target < b.target ? -1 : 1));
  for (const relabelled of subsetsOf(mounts))
    yield mounts.map((mount) => (relabelled.includes(mount) ? { ...mount, relabel: true } : mount));
}
