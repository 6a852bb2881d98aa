import { existsSync } from 'node:fs';
import { SandboxError } from '../../contract/errors.js';
import type { Client } from './client.js';
import type { Launch } from './launch.js';

const UNSEEN_FOLDER = /source path does not exist|statfs .*no such file|creating mount source path|mounts denied/i;
/** gVisor's own threads take most of these before any command runs. */
const GVISOR_LEAST_PIDS = 64;

/** Under gVisor, a sandbox that reaches its limit ends, with an error that does not say why. */
export function refuseTooFewPids({ facts, settings, request }: Launch): void {
  const { pids } = request.spec;
  const isGvisor = /runsc|gvisor/i.test(settings.extraArgs.runtime ?? facts.runtime);
  if (!isGvisor || !facts.enforces.pids || pids === 0 || pids >= GVISOR_LEAST_PIDS) return;
  throw new SandboxError(
    'CREATE_FAILED',
    `pids is ${pids}, too few for gVisor, whose own threads count against it. Raise pids to ${GVISOR_LEAST_PIDS} at the very least, or leave it at its default.`,
  );
}

/** The host in the engine's address, if that is not a socket of this machine. Docker only. */
async function remoteHost(client: Client, signal: AbortSignal): Promise<string | undefined> {
  const { stdout } = await client.call(['context', 'inspect', '--format={{.Endpoints.docker.Host}}'], signal);
  return /^(?:tcp|ssh):\/\/(?:.*@)?([^/\s]+)/.exec(stdout)?.[1];
}

async function folderAdvice(client: Client, { facts, settings }: Launch, signal: AbortSignal): Promise<string> {
  if (facts.isDesktop) {
    return "Docker Desktop does not share that folder. Add it under Settings > Resources > File sharing, or move it, or stateDir, into one that is shared. On macOS, Docker also needs the system's permission for Desktop, Documents and Downloads.";
  }
  const host = facts.isPodman ? undefined : await remoteHost(client, signal);
  if (host || facts.isRemote) {
    const machine = facts.isPodman
      ? ' For a Podman machine, share the folder with `podman machine init --volume`.'
      : '';
    return `The engine is remote${host ? ` (${host})` : ''}, and can't see this machine's folders. Use a local engine, or workspace: "memory" and no mounts of host folders.${machine}`;
  }
  const missing = settings.extraArgs.mounts.find(
    ({ type, source }) => type === 'bind' && source && !existsSync(source),
  );
  if (missing) return `extraArgs mounts ${missing.source}, which does not exist. Create it, or drop that mount.`;
  return "The engine can't see a folder that this process can. If this process is itself in a container, give the folder's path on the engine's machine in docker({ pathMap }).";
}

/** What to do about a `run` that failed with this complaint. */
export async function adviceFor(
  client: Client,
  complaint: string,
  launch: Launch,
  signal: AbortSignal,
): Promise<string> {
  const { facts, settings } = launch;
  if (UNSEEN_FOLDER.test(complaint)) return folderAdvice(client, launch, signal);
  const helper = /could not find (pasta|slirp4netns)/.exec(complaint)?.[1];
  if (helper)
    return `Rootless Podman needs ${helper} for a network. Install the package ${helper === 'pasta' ? 'passt' : helper}, or use network: false.`;
  if (!facts.isPodman && !settings.snapCompat && /operation not permitted|docker-init/i.test(complaint)) {
    return "If this is Snap's Docker, which rejects an init and no-new-privileges, install Docker's own packages or opt out with docker({ snapCompat: true }).";
  }
  return 'Check the image, the limits and extraArgs. The image needs a POSIX shell at /bin/sh.';
}
