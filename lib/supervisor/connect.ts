import { readdir } from 'node:fs/promises';
import type { Container } from '../backend.js';
import { SandboxError } from '../errors.js';
import { FORMAT, LABEL } from '../policy/identity.js';
import { userFolders } from '../policy/layout.js';
import { patienceOf } from '../policy/lifecycle.js';
import type { Greeting } from '../shell/channel.js';
import { readProfile } from '../shell/command.js';
import { ChannelPool } from '../shell/pool.js';
import { prepareUserProgram } from '../shell/programs.js';
import { toBytes } from '../shell/quoting.js';
import type { Connection } from '../shell/run.js';
import { runScript } from '../shell/script.js';
import { EMPTY_MOUNTS } from '../shell/scripts.generated.js';
import type { Mount, Spec } from '../spec.js';
import { within } from '../timing.js';
import type { Context } from './context.js';

const PREPARE_MS = 30_000;

export interface Link extends Connection {
  greeting: Greeting;
}

/** What a container must answer with: its format, and which creation it came from. */
export function signatureOf(creation: string): string {
  return `${FORMAT}.${creation}`;
}

export function isLinkTo(link: Link, container: Container): boolean {
  return link.greeting.container === signatureOf(container.labels[LABEL.creation] ?? '');
}

/** Opens the first channel to a container. Given only a name, it takes whichever container has it. */
export async function connect(
  context: Context,
  key: string,
  target: Container | string,
  pids: number,
  signal: AbortSignal,
): Promise<Link> {
  const { backend, emit, settings } = context;
  const name = typeof target === 'string' ? target : target.name;
  const pool = new ChannelPool({
    backend,
    name,
    container: signatureOf(typeof target === 'string' ? '' : (target.labels[LABEL.creation] ?? '')),
    patience: patienceOf(settings.retention),
    pids,
    async onStall() {
      const container = await backend.find(name, context.signal);
      if (container?.state !== 'paused') return container?.state === 'running';
      if (!(await backend.resume(container, context.signal))) return false;
      emit({ type: 'resumed', key, container: name, reason: 'it was paused' });
      return true;
    },
  });
  const greeting = await pool.connect(signal);
  return { backend, name, pool, greeting, warn: (reason) => emit({ type: 'warning', key, reason }) };
}

/** What a container needs before its first command. Each part is asked for again until it has been done. */
export async function furnish(link: Link, spec: Spec, mounts: readonly Mount[], signal: AbortSignal): Promise<void> {
  if (link.greeting.unprepared && link.backend.capabilities.execAsRoot) {
    const stream = await link.backend.exec(link.name, prepareUserProgram(userFolders(mounts)), { asRoot: true });
    stream.stdin.end();
    stream.stdout.resume();
    stream.stderr.resume();
    await within(PREPARE_MS, stream.closed).finally(() => stream.kill());
  }
  if (link.greeting.hasUnreadProfile) await readProfile(link, spec.cwd, signal);
}

/** A host that is itself in a container may name a folder that is another, empty one where the engine runs. */
export async function refuseEmptyMounts(link: Link, mounts: readonly Mount[], signal: AbortSignal): Promise<void> {
  const binds = mounts.filter(({ type }) => type === 'bind');
  if (binds.length === 0) return;
  const { stdout } = await runScript(
    link,
    { program: EMPTY_MOUNTS, args: binds.map(({ target }) => toBytes(target)) },
    signal,
  );
  const positions = stdout.toString().split('\n');
  for (const { source } of binds.filter((_, position) => positions.includes(String(position)))) {
    if ((await readdir(source).catch(() => [])).length === 0) continue;
    throw new SandboxError(
      'CREATE_FAILED',
      `${source} has files here but is empty in the sandbox: the engine sees another folder at that path. If this process is itself in a container, give the folder's path on the engine's machine in docker({ pathMap }).`,
    );
  }
}
