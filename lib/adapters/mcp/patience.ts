import * as z from 'zod';
import type { Sandbox } from '../../index.js';
import { onAbort } from '../../util/abort.js';
import { within } from '../../util/timing.js';
import { settingsOf } from '../common/surroundings.js';
import type { Connection } from './connection.js';
import { report } from './job-tools.js';
import type { LongCommand } from './long-command.js';
import type { Call, Reply } from './tool.js';
import type { Turn } from './turns.js';

const LONGEST_TIMEOUT_SECONDS = 86_400;
/** For a command whose time was spent in waiting for its turn. */
const SHORTEST_WAIT_MS = 1000;
const NO_ROOM =
  'The command was killed: it had not ended, and too many others are going on as jobs. Use start_job, or kill_job first.';

export const timeoutSeconds = z.number().min(0).max(LONGEST_TIMEOUT_SECONDS).optional();

/** The library's default would kill a build that has just been called a job. */
export async function timeoutOf(box: Sandbox, seconds: number | undefined): Promise<number> {
  return seconds ? Math.ceil(seconds * 1000) : ((await settingsOf(box)).timeoutMs ?? Infinity);
}

/** Waits for a command or a cell for as long as the client will, and then lets it go on as a job. */
export async function patiently<Result extends { outcome: string }>(
  connection: Connection,
  call: Call & Turn,
  running: LongCommand<Result>,
  { timeoutMs, replyOf }: { timeoutMs: number; replyOf(result: Result): Reply },
): Promise<Reply> {
  const stopListening = onAbort(call.signal, () => running.kill());
  const result = await within(Math.max(call.leftMs(), SHORTEST_WAIT_MS), running.result).finally(stopListening);
  if (result) return replyOf(result);

  if (call.signal.aborted || !connection.adopt(running)) {
    await running.kill();
    const ended = await running.result;
    return ended.outcome === 'interrupted' ? { ...replyOf(ended), notes: [NO_ROOM] } : replyOf(ended);
  }
  call.refuseWaiting(`Nothing was done, since the command before this call is still running, as job ${running.id}.`);
  const { text, notes } = await report(connection.box, running, await running.status());
  const limit = timeoutMs === Infinity ? '' : `, or ${timeoutMs / 1000} s after it began`;
  const goesOn =
    `The command has not ended, and goes on as a job. Wait for it with job_output and wait_seconds. ` +
    `It is killed when this connection ends${limit}.`;
  return { text, notes: [goesOn, ...notes] };
}
