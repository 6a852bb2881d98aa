// OpenClaw's `sandbox.docker` settings, as ours.
import { stat } from 'node:fs/promises';
import type { Retention, SandboxOptions } from '../../index.js';
import { fields, type Parser, text } from '../../options/schema.js';
import { engineSizeInMb } from '../../options/sizes.js';
import type { DockerSettings, Scope } from './host.js';
import { mountsOf } from './mounts.js';

/** The supervisor checks these. */
const passedOn =
  <T>(): Parser<T> =>
  (value) =>
    value as T;

export const pluginConfig = fields({
  profile: text,
  stateDir: text,
  binary: text,
  retention: passedOn<Partial<Retention>>(),
  network: passedOn<SandboxOptions['network']>(),
  allowPrivate: passedOn<SandboxOptions['allowPrivate']>(),
  diskMb: passedOn<SandboxOptions['diskMb']>(),
});

export type PluginConfig = ReturnType<typeof pluginConfig>;

/** With `--read-only`, each of these is a tmpfs of ours already. */
const OUR_TEMPORARY_FOLDERS = ['/tmp', '/var/tmp', '/run'];
const NUMERIC_USER = /^\d+:\d+$/;

const isNamedNetwork = (network: string): boolean => network !== 'none' && network !== 'bridge';

function networkOf({ network }: DockerSettings, config: PluginConfig): SandboxOptions {
  if (network === 'none') return { network: false };
  return { network: config.network ?? (isNamedNetwork(network) || 'public'), allowPrivate: config.allowPrivate };
}

/** As with OpenClaw's own backend, commands run as the workspace's owner unless `user` is set. */
async function userOf({ workspaceDir, cfg }: Scope): Promise<SandboxOptions['user']> {
  const user = cfg.docker.user?.trim();
  if (user) return NUMERIC_USER.test(user) ? user : undefined;
  const { uid, gid } = await stat(workspaceDir);
  return `${uid}:${gid}`;
}

export async function sandboxSettings(scope: Scope, config: PluginConfig): Promise<SandboxOptions> {
  const { image, workdir, env, setupCommand, pidsLimit, memory, cpus } = scope.cfg.docker;
  return {
    image,
    cwd: workdir,
    // The work is in OpenClaw's folders, so a sandbox that it prunes leaves no data.
    workspace: 'memory',
    onChange: 'when-idle',
    mounts: mountsOf(scope),
    user: await userOf(scope),
    ...networkOf(scope.cfg.docker, config),
    env,
    setup: setupCommand?.trim() || undefined,
    pids: pidsLimit !== undefined && pidsLimit > 0 ? pidsLimit : undefined,
    memoryMb: memory ? engineSizeInMb(String(memory).trim(), 'sandbox.docker.memory') : undefined,
    cpus,
    diskMb: config.diskMb,
  };
}

/** The settings for which we have no option. */
export function engineArguments(settings: DockerSettings): string[] {
  const { readOnlyRoot, tmpfs, network, seccompProfile, apparmorProfile, ulimits = {} } = settings;
  const user = settings.user?.trim();
  const limits = Object.entries(ulimits).map(([name, limit]) => {
    const values =
      typeof limit === 'object' ? [limit.soft, limit.hard].filter((value) => value !== undefined) : [limit];
    return values.join(':') && `${name}=${values.join(':')}`;
  });
  const valuesOfFlag = {
    tmpfs: tmpfs.filter((entry) => !OUR_TEMPORARY_FOLDERS.includes(entry)),
    network: [isNamedNetwork(network) && network],
    user: [user && !NUMERIC_USER.test(user) && user],
    'security-opt': [seccompProfile && `seccomp=${seccompProfile}`, apparmorProfile && `apparmor=${apparmorProfile}`],
    dns: settings.dns ?? [],
    'add-host': settings.extraHosts ?? [],
    gpus: [settings.gpus],
    ulimit: limits,
  };
  return [
    ...(readOnlyRoot ? ['--read-only'] : []),
    ...Object.entries(valuesOfFlag).flatMap(([flag, values]) =>
      values.flatMap((value) => (value ? `--${flag}=${value}` : [])),
    ),
  ];
}
