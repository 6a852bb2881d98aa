import type { Labels } from '../../contract/backend.js';
import type { Mount } from '../../contract/spec.js';
import { invalid } from '../../options/schema.js';
import { LABEL } from '../../policy/identity.js';
import type { EngineFacts } from './facts.js';
import type { Launch } from './launch.js';
import { type EngineSettings, enginePath } from './options.js';

/** `--mount` is CSV, and unlike `-v` it never creates a missing source. */
export function mountFlag(parts: readonly string[]): string {
  return `--mount=${parts.map((part) => (/[",\n]/.test(part) ? `"${part.replaceAll('"', '""')}"` : part)).join(',')}`;
}

export function mountArg(mount: Omit<Mount, 'optional'>, settings: EngineSettings, facts: EngineFacts): string {
  const { type, target, readOnly } = mount;
  const source = type === 'bind' ? enginePath(mount.source, settings.pathMap) : mount.source;
  const relabel = mount.relabel && facts.hasSelinux && type === 'bind';
  if (relabel && !facts.isPodman) {
    if (`${source}${target}`.includes(':'))
      throw invalid(`Docker can't relabel ${source}: the path holds a colon. Rename it.`);
    return `--volume=${source}:${target}:${readOnly ? 'ro' : 'rw'},z`;
  }
  const flags = [...(readOnly ? ['ro'] : []), ...(relabel ? ['relabel=shared'] : [])];
  return mountFlag([`type=${type}`, `source=${source}`, `target=${target}`, ...flags]);
}

export function managedMountArg(
  source: string,
  target: string,
  { settings, facts }: Pick<Launch, 'settings' | 'facts'>,
  readOnly = false,
): string {
  return mountArg({ type: 'bind', source, target, readOnly, relabel: true }, settings, facts);
}

/** Labelled, an anonymous volume can be found again if the container is removed without it. */
export function volumeArg(target: string, labels: Labels): string {
  const ours = [LABEL.managed, LABEL.format, LABEL.scope, LABEL.id];
  return mountFlag(['type=volume', `target=${target}`, ...ours.map((name) => `volume-label=${name}=${labels[name]}`)]);
}

/** Podman can be told to make no volume for an image's `VOLUME`. */
export function imageVolumeArgs(targets: readonly string[], labels: Labels, facts: EngineFacts): string[] {
  return facts.isPodman ? ['--image-volume=ignore'] : targets.map((target) => volumeArg(target, labels));
}
