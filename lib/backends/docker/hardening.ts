import { addedCapabilities, isOwnInit } from '../../policy/layout.js';
import type { Launch } from './run-args.js';

const isRoot = (user: string): boolean => /^(root|0+)?(:|$)/.test(user);

/** Podman hands what `--cap-add` names to any user, not to root alone. What is left of its defaults stays root's. */
function capabilityArgs({ request: { spec }, settings, facts, image }: Launch): string[] {
  const kept = addedCapabilities(spec);
  const extra = settings.extraArgs.join(' ');
  const mayBeAnotherUser = !isRoot(spec.user ?? image.user) || /(^| )(-u|--user)/.test(extra);
  if (!facts.isPodman || !mayBeAnotherUser) return ['--cap-drop=ALL', ...kept.map((name) => `--cap-add=${name}`)];
  if (facts.defaultCapabilities.length === 0) return ['--cap-drop=ALL'];
  // Podman refuses to both drop and add one.
  const added = [...extra.toUpperCase().matchAll(/--CAP-ADD[= ](\S+)/g)].flatMap(([, names = '']) =>
    names.replaceAll('CAP_', '').split(','),
  );
  return facts.defaultCapabilities
    .filter((name) => !kept.includes(name) && !added.includes(name))
    .map((name) => `--cap-drop=${name}`);
}

export function hardeningArgs(launch: Launch): string[] {
  const { request, settings, facts, image } = launch;
  const { user } = request.spec;
  const isHostUser = user?.startsWith(`${process.getuid?.()}:`);
  return [
    ...capabilityArgs(launch),
    ...(settings.snapCompat ? [] : ['--security-opt=no-new-privileges']),
    ...(settings.snapCompat || isOwnInit(image.entrypoint) ? [] : ['--init']),
    ...(user === undefined ? [] : [`--user=${user}`]),
    ...(isHostUser && facts.isPodman && facts.isRootless ? ['--userns=keep-id'] : []),
    // Podman would pass on the host's proxies, and give an image with an init mounts of its own.
    ...(facts.isPodman ? ['--http-proxy=false', '--systemd=false'] : []),
    // containers.conf can pass on the whole environment. A remote client has no such flag.
    ...(facts.isPodman && !facts.isRemote ? ['--env-host=false'] : []),
  ];
}
