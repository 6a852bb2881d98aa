import { randomBytes } from 'node:crypto';
import type { CopyJob } from '../../../contract/backend.js';
import { DEFAULT_SPEC } from '../../../options/sandbox.js';
import { PROCESSES } from '../../../shell/programs.js';
import { fromBytes } from '../../../shell/quoting.js';
import { COPIER } from '../../../shell/scripts.generated.js';
import { unlessAborted } from '../../../util/abort.js';
import { formatDuration } from '../../../util/durations.js';
import { withDeadline } from '../../../util/timing.js';
import { type OpenHelper, openHelper } from '../contents/helper.js';
import type { Engine } from '../create.js';
import type { Image } from '../images.js';
import { mountArg } from '../mount-args.js';

const SESSION_MS = 30 * 60_000;
/** A listing of about a million files. */
const MOST_ANSWER_BYTES = 160 * 1024 * 1024;

/** Where a helper sees the host's folders. */
export const MOUNTED = '/.sandkeeper-copier';

export interface SessionSetting {
  image: Image;
  flags: readonly string[];
  /** By their names under MOUNTED. */
  folders: readonly { name: string; path: string; readOnly: boolean }[];
}

/** Runs shell code, which is a byte string on one line, and resolves to its output. One at a time. */
export type Ask = (code: string) => Promise<string>;

function askerOf({ stream, complaints }: OpenHelper, mark: string, signal: AbortSignal): Ask {
  let chunks: Buffer[] = [];
  let size = 0;
  let settle: (answer: string | Error) => void = () => {};
  stream.stdout.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size > MOST_ANSWER_BYTES) return settle(new Error('it has more than about a million files in one place'));
    chunks.push(chunk);
    if (chunk.at(-1) !== 0) return;
    settle(Buffer.concat(chunks).toString('latin1', 0, size - 1));
    [chunks, size] = [[], 0];
  });
  const ended = stream.closed.then(() => new Error(`its helper container ended (${complaints().trim() || 'killed'})`));
  return async (code) => {
    const answered = new Promise<string | Error>((resolve) => {
      settle = resolve;
    });
    stream.stdin.write(`${code}\n`, 'latin1');
    const answer = await unlessAborted(Promise.race([answered, ended]), signal);
    if (answer instanceof Error) throw answer;
    const end = answer.lastIndexOf(`${mark} `);
    const [, status, complaint = ''] = /^(\d+) (.*)$/s.exec(answer.slice(end + mark.length + 1)) ?? [];
    if (end >= 0 && status === '0') return answer.slice(0, end);
    // It holds names that the sandbox chose.
    throw new Error(JSON.stringify(fromBytes(complaint.split('\n', 1)[0] ?? '').slice(-300) || `exit code ${status}`));
  };
}

/** Gives the task a helper container that runs scripts/copier.sh, and resolves once that is gone. */
export async function withSession<T>(
  { client, route, settings }: Engine,
  { scope, spec }: CopyJob,
  { image, flags, folders }: SessionSetting,
  signal: AbortSignal,
  task: (ask: Ask) => Promise<T>,
): Promise<T> {
  const facts = await route.facts(signal);
  const mounts = folders.map(({ name, path, readOnly }) =>
    mountArg({ type: 'bind', source: path, target: `${MOUNTED}/${name}`, readOnly, relabel: true }, settings, facts),
  );
  // What it puts in a tmpfs counts as its own memory.
  const memoryMb = spec.memoryMb && Math.max(spec.memoryMb, DEFAULT_SPEC.memoryMb);
  const mark = randomBytes(8).toString('hex');
  const run = { program: [`mark=${mark}`, PROCESSES, COPIER].join('\n'), args: [...flags, ...mounts] };
  const helper = await openHelper(client, { settings, facts, image, scope, memoryMb }, run, signal);
  const tooSlow = (): Error => new Error(`it took over ${formatDuration(SESSION_MS)}`);
  try {
    return await withDeadline(SESSION_MS, tooSlow, signal, (deadline) => task(askerOf(helper, mark, deadline)));
  } finally {
    await helper.close();
  }
}
