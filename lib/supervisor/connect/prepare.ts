import { readdir } from 'node:fs/promises';
import type { Container, ExecStream } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Mount } from '../../contract/spec.js';
import { Capture } from '../../link/capture.js';
import type { Greeting, Line } from '../../link/line.js';
import { onceThereIsRoom } from '../../link/not-begun.js';
import { prepareUserProgram } from '../../link/reach/programs.js';
import { attend } from '../../link/reach/through-exec.js';
import { AgentFailure, listIn } from '../../link/wire/reply.js';
import { userFolders } from '../../policy/layout.js';
import { guardOf, type Watched } from '../../policy/limits.js';
import { within } from '../../util/timing.js';
import type { Preparation } from '../shared/link.js';

const PREPARE_MS = 30_000;
/** How long a step waits for the sandbox to come off its pid limit. */
const ROOM_MS = 2000;

/** What a container needs before its first command. Each part is asked for again until it has been done. */
export async function prepareContainer(
  line: Line,
  greeting: Greeting,
  execAsRoot: ((script: string) => Promise<ExecStream>) | undefined,
  { spec, container, mounts, isNew, isSpare, watched }: Preparation,
  signal: AbortSignal,
): Promise<void> {
  if (isNew && mounts) await refuseEmptyMounts(line, mounts, signal);
  for (const folder of greeting.misowned)
    line.warn(
      `What the sandbox writes in ${JSON.stringify(folder)} will not belong to that folder's owner. Mount only one user's folders as writable, or set user to that owner.`,
    );
  if (greeting.isUnprepared && execAsRoot) {
    // With its mounts unknown, any folder could be the user's own, which is not ours to open up.
    const stream = await execAsRoot(prepareUserProgram(mounts ? userFolders(mounts) : []));
    await within(PREPARE_MS, attend(stream, new Capture(0), signal)).finally(() => stream.kill());
  }
  await setGuard(line, watched ?? spec, container, signal);
  // A home that was closed to its user may have files to read now.
  if (greeting.hasUnreadProfile || greeting.isUnprepared) await readProfile(line, spec.cwd, signal);
  if (isSpare) await line.ask('ahead', { shell: 'default' }, signal, { isRepeatable: true });
}

/** What each line last told its agent to watch. */
const guards = new WeakMap<Line, string>();

export async function setGuard(line: Line, watched: Watched, container: Container, signal: AbortSignal): Promise<void> {
  const settings = guardOf(watched, container);
  const text = JSON.stringify(settings);
  if (guards.get(line) === text) return;
  guards.delete(line);
  await onceThereIsRoom(ROOM_MS, signal, () => line.ask('guard', settings, signal, { isRepeatable: true }));
  guards.set(line, text);
}

export async function readProfile(line: Line, start: string, signal: AbortSignal): Promise<void> {
  try {
    const read = () => line.ask('profile', { start }, signal, { isRepeatable: true });
    if ((await onceThereIsRoom(ROOM_MS, signal, read)).timedOut)
      line.warn("The sandbox's profile or rc file did not finish in time. Commands start from what it had set.");
  } catch (error) {
    if (!(error instanceof AgentFailure)) throw error;
    line.warn(`What the sandbox's profile and rc files set was not kept: ${error.message}.`);
  }
}

/** A host that is itself in a container may name a folder that is another, empty one where the engine runs. */
async function refuseEmptyMounts(line: Line, mounts: readonly Mount[], signal: AbortSignal): Promise<void> {
  const binds = mounts.filter(({ type }) => type === 'bind');
  if (binds.length === 0) return;
  const reply = await line.ask('empty', { folders: binds.map(({ target }) => target) }, signal, { isRepeatable: true });
  const areEmpty = listIn(reply.areEmpty, binds.length);
  for (const { source } of binds.filter((_, position) => areEmpty[position])) {
    if ((await readdir(source).catch(() => [])).length === 0) continue;
    throw new SandboxError(
      'CREATE_FAILED',
      `${source} has files here but is empty in the sandbox: the engine sees another folder at that path. If this process is itself in a container, give the folder's path on the engine's machine in docker({ pathMap }).`,
    );
  }
}
