import { Readable, Writable } from 'node:stream';
import type { StartOptions } from '../../contract/api.js';
import type { SandboxProcess } from '../../contract/processes.js';
import { NEVER, onAbort, unlessAborted, withSignals } from '../../util/abort.js';
import type { Reach } from '../key/reach.js';
import { refusalsOf } from '../network/refusals.js';
import type { Draft } from './request.js';

/** As with a command, an abort that comes first is an outcome and no error. */
function neverBegun(): SandboxProcess {
  const empty = (): Readable => Readable.from([], { objectMode: false });
  return {
    stdin: new Writable().on('error', () => {}).destroy(),
    stdout: empty(),
    stderr: empty(),
    exited: Promise.resolve({ outcome: 'interrupted', exitCode: null }),
    resize: async () => {},
    kill: async () => {},
  };
}

export async function startProcess(
  reach: Reach,
  draft: Draft,
  { pty, keepBackground, signal = NEVER }: StartOptions,
): Promise<SandboxProcess> {
  if (signal.aborted) return neverBegun();
  const opening = reach.worker().open(reach.access, async (held, overtaken) => {
    signal.throwIfAborted();
    const request = { ...draft.complete(held), keepsBackground: keepBackground };
    const starting = withSignals([signal, overtaken], (either) => held.link.startProcess(request, pty, either));
    const exited = refusalsOf(held.link)
      .during(async () => (await starting).exited)
      .then(({ refused, ...exit }) => (refused.length > 0 ? { ...exit, refused } : exit));
    exited.catch(() => {});
    const process = Object.assign(await starting, { exited });
    return { process, ended: process.exited.finally(onAbort(signal, () => process.kill())) };
  });
  try {
    // A handle's own access creates a container or throws, so the task always runs.
    return (await unlessAborted(opening, signal))?.process ?? neverBegun();
  } catch (error) {
    if (signal.aborted) return neverBegun();
    throw error;
  }
}
