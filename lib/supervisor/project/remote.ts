import { SandboxError } from '../../contract/errors.js';
import type { Spec } from '../../contract/spec.js';
import { toBytes } from '../../link/files/entry.js';
import { Attempt } from '../../link/files/failures.js';
import { ROOT_HOME } from '../../policy/accounts.js';
import { BASELINE, WORKSPACE } from '../../policy/layout.js';
import type { Note } from '../../project/transfer/note.js';
import type { Remote } from '../../project/transfer/remote.js';
import { formatDuration } from '../../util/durations.js';
import { withDeadline } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import type { Link } from '../shared/link.js';
import { loadProjects } from '../shared/projects.js';

export interface Copy {
  remote: Remote;
  note: Note;
  isEmpty: boolean;
}

/**
 * Runs the task while no other host works on the key's copy. The baseline is kept in root's home, which every key has among
 * its data. So it goes wherever the data does, and no `git clean` or `rm -rf .git` takes it.
 */
export async function withCopy<T>(
  { backend }: Context,
  link: Link,
  { mounts, pullTimeoutMs }: Spec,
  signal: AbortSignal,
  task: (copy: Copy) => Promise<T>,
): Promise<T> {
  const { Remote, readNote } = await loadProjects();
  const folder = `${backend.capabilities.isolation ? ROOT_HOME : '~'}/${BASELINE}`;
  // The agent knows the others, such as those of `extraArgs` and the image's volumes.
  const asked = mounts.flatMap(({ target }) =>
    target.startsWith(`${WORKSPACE}/`) ? target.slice(WORKSPACE.length + 1) : [],
  );
  const busy = (): Error =>
    new SandboxError(
      'ENGINE_UNAVAILABLE',
      `Another process has been setting up or reading this sandbox for ${formatDuration(pullTimeoutMs)}. End it, or stop() the sandbox.`,
    );
  return withDeadline(pullTimeoutMs, busy, signal, (giveUp) =>
    link.project.locked(folder, giveUp, ({ note, isEmpty, mounted }) => {
      const remote = new Remote(link, folder, [...new Set([...asked, ...mounted])].map(toBytes), signal);
      return task({ remote, note: readNote(note), isEmpty });
    }),
  );
}

export function otherProject(key: string, project: string): SandboxError {
  return new SandboxError(
    'SPEC_CONFLICT',
    `The sandbox ${JSON.stringify(key)} has a copy of another project than ${project}. Use a new key for this one. To go on with that copy, give its project again; to discard it, reset the sandbox.`,
  );
}

/** A failure of the host's own files gets a cause and a fix too. */
export function onHost(verb: string, project: string): (error: unknown) => never {
  return (error) => {
    throw new Attempt(`${verb} the project ${project}`).onHost(error);
  };
}
