import { addedCapabilities, isOwnInit } from '../../policy/layout.js';
import type { Launch } from './launch.js';

export const chosenUser = ({ request, owner }: Launch): string | undefined => request.spec.user ?? owner?.user;

const isRootlessHostUser = (launch: Launch): boolean =>
  launch.facts.isRootless && chosenUser(launch)?.startsWith(`${process.getuid?.()}:`) === true;

/** Rootless Docker has no keep-id: there the host's user is the container's root, and any other uid is a stranger. */
export function engineUser(launch: Launch): string | undefined {
  return !launch.facts.isPodman && isRootlessHostUser(launch) ? '0:0' : chosenUser(launch);
}

function mayNotBeRoot({ request, settings, image }: Launch): boolean {
  const isRoot = /^(root|0+)?(:|$)/.test(request.spec.user ?? image.user);
  return !isRoot || settings.extraArgs.user !== undefined;
}

/** Podman hands what `--cap-add` names to any user, not to root alone. What is left of its defaults stays root's. */
function capabilityArgs(launch: Launch): string[] {
  const { request, settings, facts } = launch;
  const kept = addedCapabilities(request.spec);
  if (!facts.isPodman || !mayNotBeRoot(launch)) return ['--cap-drop=ALL', ...kept.map((name) => `--cap-add=${name}`)];
  if (facts.defaultCapabilities.length === 0) return ['--cap-drop=ALL'];
  // Podman refuses to both drop and add one.
  const added = settings.extraArgs.addedCapabilities;
  return facts.defaultCapabilities
    .filter((name) => !kept.includes(name) && !added.includes(name))
    .map((name) => `--cap-drop=${name}`);
}

/**
 * Given the engine's flag, crun stacks AppArmor's profile on its own, and then no process may signal another
 * (containers/container-libs#805). So there the agent sets it, for itself and all that it starts.
 */
function noNewPrivileges({ settings, facts }: Pick<Launch, 'settings' | 'facts'>): string {
  const stacksProfiles = facts.hasAppArmor && /\bcrun$/.test(settings.extraArgs.runtime ?? facts.runtime);
  return stacksProfiles ? '--env=_SANDKEEPER_NO_NEW_PRIVILEGES=1' : '--security-opt=no-new-privileges';
}

/** For every container of ours, helpers too. */
export function confinementArgs({ settings, facts }: Pick<Launch, 'settings' | 'facts'>): string[] {
  return [
    ...(settings.snapCompat ? [] : [noNewPrivileges({ settings, facts })]),
    // Podman would pass on the host's proxies, and give an image with an init mounts of its own.
    ...(facts.isPodman ? ['--http-proxy=false', '--systemd=false'] : []),
    // containers.conf can pass on the whole environment. A remote client has no such flag.
    ...(facts.isPodman && !facts.isRemote ? ['--env-host=false'] : []),
  ];
}

export function userNamespaceArgs(launch: Launch): string[] {
  return launch.facts.isPodman && isRootlessHostUser(launch) ? ['--userns=keep-id'] : [];
}

export function hardeningArgs(launch: Launch): string[] {
  const { settings, facts, image } = launch;
  const user = engineUser(launch);
  return [
    ...capabilityArgs(launch),
    ...confinementArgs(launch),
    ...(settings.snapCompat || isOwnInit(image.entrypoint) ? [] : ['--init']),
    ...(user === undefined ? [] : [`--user=${user}`]),
    ...(launch.owner ? [`--group-add=${launch.owner.group}`] : []),
    ...userNamespaceArgs(launch),
    // Podman's own entry for a bare uid has a home that is not the one we keep.
    ...(facts.isPodman && !settings.extraArgs.readOnly ? ['--passwd=false'] : []),
  ];
}
