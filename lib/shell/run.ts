import { Readable } from 'node:stream';
import type { ExecStream } from '../contract/backend.js';
import { onceThereIsRoom, Unreachable } from '../link/not-begun.js';
import { onAbort } from '../util/abort.js';
import { after, deferred, within } from '../util/timing.js';
import { type ArmedCommand, arm } from './arming.js';
import type { Channel } from './channel.js';
import type { Connection, Ending, Run } from './connection.js';
import type { Exit } from './execution.js';
import { hitsBetween, type LimitHit } from './limits.js';

/** How long a kill may go unconfirmed. By then a `go` that is still on its way has expired, in scripts/runner.sh. */
const KILL_MS = 15_000;
/** A channel that was refused a shell tries again only once it has been asked for one. */
const SECOND_TRY_MS = 50;

export interface RunEnding extends Ending {
  /** Every limit that the kernel's counters show as hit. */
  hits: LimitHit[];
}

/**
 * Runs one command on a channel. The shell is first armed and only then told to go, so Unreachable and OutOfPids mean
 * that the command has provably not begun. Once it may have, whatever happens is an Ending.
 */
export async function runOn(channel: Channel, connection: Connection, run: Run): Promise<RunEnding> {
  const armed = await onceThereIsRoom(SECOND_TRY_MS, run.signal, async () => {
    await connection.pool.settle(channel);
    return arm(channel, connection, run);
  });
  const { execution, cwd, feeder } = armed;
  if (!run.request.plain && run.request.command.includes('>(')) channel.tell(`expect_filters ${execution.number}`);
  channel.pass('go');
  const queuedMs = run.calledAt === undefined ? 0 : performance.now() - run.calledAt;
  const end = (outcome: Ending['outcome'], exit?: Exit): RunEnding => {
    const hits = hitsBetween(armed.hits, exit?.hits);
    const exited = outcome === 'exited' ? exit : undefined;
    const { changed = false, moved = false, cwd: endCwd = cwd } = (exited && execution.left) ?? {};
    const [exitCode, limit] = [exited?.status ?? null, hits[0]?.limit ?? null];
    return { outcome, exitCode, endCwd, changedState: changed, moved, queuedMs, limit, hits };
  };

  const cutShort = deferred<'timeout' | 'interrupted'>();
  const cancelTimeout = after(run.timeoutMs, () => setImmediate(() => cutShort.resolve('timeout')));
  const stopWatching = onAbort(run.signal, () => cutShort.resolve('interrupted'));
  if (feeder && run.stdin) feed(feeder, run.stdin);
  try {
    const first = await Promise.race([execution.done, cutShort.promise]);
    if (typeof first === 'string') return end(first, await kill(channel, connection, armed));
    if (execution.wasInterrupted) return end('interrupted', first);
    // What has been taken from a stream can't be sent again.
    if (execution.hasExpired && !(run.stdin instanceof Readable)) throw new Unreachable('it answered too slowly');
    return first && !execution.hasExpired ? end('exited', first) : end('lost');
  } finally {
    cancelTimeout();
    stopWatching();
    if (feeder && run.stdin instanceof Readable) run.stdin.unpipe(feeder.stdin);
    feeder?.kill();
  }
}

function feed(feeder: ExecStream, stdin: Uint8Array | Readable): void {
  if (stdin instanceof Readable) stdin.pipe(feeder.stdin);
  else feeder.stdin.end(stdin);
}

/** Undefined if the kill is not confirmed in time. It then goes on, and the channel serves again once it has. */
async function kill(channel: Channel, connection: Connection, armed: ArmedCommand): Promise<Exit | undefined> {
  const { execution, pid } = armed;
  const reply = channel.ask(`end_command ${execution.number} ${pid}`);
  channel.finishLater(Promise.all([reply, execution.done]));
  const confirmed = reply.then((answer) => (answer?.ok ? execution.done : undefined));
  // This wakes a paused container. An engine that fails to answer does not shorten the wait.
  const watched = connection.pool.expect(channel, confirmed, KILL_MS).catch(() => confirmed);
  const exit = await within(KILL_MS, watched);
  execution.mute();
  if (!exit && !connection.pool.isClosed) {
    connection.warn('A command could not be confirmed dead. stop() ends whatever is left of it.');
  }
  return exit;
}
