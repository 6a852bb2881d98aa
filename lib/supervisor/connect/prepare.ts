import { readdir } from 'node:fs/promises';
import { SandboxError } from '../../contract/errors.js';
import type { Mount, Spec } from '../../contract/spec.js';
import { userFolders } from '../../policy/layout.js';
import type { Greeting } from '../../shell/channel.js';
import type { Connection } from '../../shell/connection.js';
import { readProfile } from '../../shell/profile.js';
import { prepareUserProgram } from '../../shell/programs.js';
import { toBytes } from '../../shell/quoting.js';
import { runScript } from '../../shell/script.js';
import { EMPTY_MOUNTS } from '../../shell/scripts.generated.js';
import { unlessAborted } from '../../util/abort.js';
import { within } from '../../util/timing.js';

const PREPARE_MS = 30_000;

/** What a container needs before its first command. Each part is asked for again until it has been done. */
export async function prepareContainer(
  link: Connection & { greeting: Greeting },
  spec: Spec,
  mounts: readonly Mount[] | undefined,
  signal: AbortSignal,
): Promise<void> {
  if (link.greeting.unprepared && link.backend.capabilities.execAsRoot) {
    // With its mounts unknown, any folder could be the user's own, which is not ours to open up.
    const folders = mounts ? userFolders(mounts) : [];
    const stream = await link.backend.exec(link.name, prepareUserProgram(folders), { asRoot: true });
    stream.stdin.end();
    stream.stdout.resume();
    stream.stderr.resume();
    await within(PREPARE_MS, unlessAborted(stream.closed, signal)).finally(() => stream.kill());
  }
  if (link.greeting.hasUnreadProfile) await readProfile(link, spec.cwd, signal);
}

/** A host that is itself in a container may name a folder that is another, empty one where the engine runs. */
export async function refuseEmptyMounts(
  link: Connection,
  mounts: readonly Mount[],
  signal: AbortSignal,
): Promise<void> {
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
