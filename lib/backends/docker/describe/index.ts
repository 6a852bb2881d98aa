import type { Container, FingerprintCheck } from '../../../contract/backend.js';
import type { SandboxOptions } from '../../../contract/spec.js';
import { isRecord } from '../../../options/schema.js';
import { CERTIFICATE_TARGET } from '../../../policy/egress.js';
import { type Guesses, mapsWith, ROUND_CPUS, settingsInUse, settle } from '../../../policy/guesses.js';
import { isOwnInit, TEMPORARY_FOLDERS } from '../../../policy/layout.js';
import { MEBIBYTE } from '../../../util/sizes.js';
import type { Engine } from '../engine.js';
import { valuesOf } from '../extra-args.js';
import type { Image } from '../images.js';
import { limitsIn } from '../shown-limits.js';
import { mountsOf, userMounts } from './mounts.js';
import { flagOf, type Shown } from './shown.js';
import { egressOf, envBesideEgress, sortVariables } from './variables.js';

const isShown = (found: unknown): found is Shown =>
  isRecord(found) && typeof found.Image === 'string' && isRecord(found.Config) && isRecord(found.HostConfig);

/** Podman shows the image's full name, but its command line has the given one just before the container's arguments. */
function imageOf({ Config: { CreateCommand, Cmd, Image } }: Shown): (string | undefined)[] {
  return [CreateCommand?.at(-1 - (Cmd?.length ?? 0)), Image];
}

function userOf(shown: Shown, isRootless: boolean): (string | undefined)[] {
  const { CreateCommand, User } = shown.Config;
  const host = `${process.getuid?.()}:${process.getgid?.()}`;
  // Rootless Docker runs the host's user as root.
  const users = CreateCommand ? [flagOf(shown, '--user')] : isRootless && User === '0:0' ? [host, User] : [User];
  return users.filter((user) => /^\d+:\d+$/.test(user ?? ''));
}

/** Each tmpfs was made larger by what the image has there. */
function tmpMbOf({ HostConfig: { Tmpfs } }: Shown): number[] {
  const sizes = TEMPORARY_FOLDERS.flatMap((folder) => /\bsize=(\d+)m/.exec(Tmpfs?.[folder] ?? '')?.[1] ?? []);
  const most = sizes.length > 0 ? Math.min(...sizes.map(Number)) : 0;
  return Array.from({ length: Math.min(most, 1024) }, (_, less) => most - less);
}

function limitsOf(shown: Shown): Guesses {
  const { ShmSize = 0, StorageOpt } = shown.HostConfig;
  const { cpus, memoryMb, pids } = limitsIn(shown.HostConfig);
  const diskMb = /\d+(?=m$)/.exec(StorageOpt?.size ?? flagOf(shown, '--storage-opt') ?? '')?.[0];
  return {
    // More than the engine has was cut down to that.
    cpus: [cpus, ...ROUND_CPUS],
    memoryMb: [memoryMb],
    pids: [pids],
    diskMb: diskMb ? [Number(diskMb)] : [],
    shmMb: [Math.round(ShmSize / MEBIBYTE)],
    tmpMb: tmpMbOf(shown),
  };
}

function entrypointOf({ Config: { Cmd } }: Shown, image: Image | undefined): Guesses['entrypoint'] {
  const isKeeperAlone = Cmd?.length === 2;
  return isKeeperAlone || isOwnInit(image?.entrypoint ?? []) ? ['auto', 'image'] : ['image', 'auto'];
}

function labelsOf({ labels }: Container, image: Image | undefined, inFlags: readonly string[]): Guesses['labels'] {
  const entries = Object.entries(labels).filter(([name]) => !name.startsWith('sandkeeper.'));
  const inherited = entries.filter(
    ([name, value]) => image?.labels[name] === value || inFlags.includes(`${name}=${value}`),
  );
  return mapsWith(
    entries.filter((entry) => !inherited.includes(entry)),
    inherited,
  );
}

export async function describe(
  { client, route, settings }: Engine,
  container: Container,
  signal: AbortSignal,
  fits: FingerprintCheck,
): Promise<SandboxOptions> {
  const shown = await route.describe(container.id, signal);
  if (!isShown(shown)) {
    if (await route.find(container.id, signal)) throw client.failed('inspect', 'its answer made no sense');
    return {};
  }
  const [image, facts] = await Promise.all([route.inspectImage(shown.Image, signal), route.facts(signal)]);
  const hasEgress = settingsInUse(container).includes('egress');
  const variables = sortVariables(shown, [...(image?.env ?? []), ...valuesOf(settings.extraArgs, '--env')], hasEgress);
  const mounts = mountsOf(shown, settings);
  const guesses: Guesses = {
    ...limitsOf(shown),
    image: imageOf(shown),
    user: userOf(shown, facts.isRootless),
    entrypoint: entrypointOf(shown, image),
    network: [false],
    mounts: userMounts(mounts, container, settings),
    env: hasEgress ? envBesideEgress(variables) : mapsWith(...variables),
    labels: labelsOf(container, image, valuesOf(settings.extraArgs, '--label')),
    egress: egressOf(shown, variables[0], mounts.find(({ target }) => target === CERTIFICATE_TARGET)?.source),
  };
  return settle(container, guesses, fits);
}
