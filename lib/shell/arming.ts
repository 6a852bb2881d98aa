import type { ExecStream } from '../contract/backend.js';
import { SandboxError } from '../contract/errors.js';
import { OutOfPids, Unreachable } from '../link/not-begun.js';
import { unlessAborted } from '../util/abort.js';
import type { Channel } from './channel.js';
import type { Connection, Run } from './connection.js';
import type { Armed, Execution } from './execution.js';
import { feederProgram } from './programs.js';
import { requestLine } from './request.js';

/** A shell reads a line a byte at a time; a longer command goes faster as a file. */
export const MAX_INLINE_COMMAND_BYTES = 4096;
/** Up to here stdin waits in the sandbox's memory. More is streamed over an exec of its own. */
const MAX_SPOOLED_STDIN_BYTES = 1024 * 1024;
/** The processes of the listener's `receive`. */
const PIDS_PER_FILE = 3;
const ANSWER_MS = 30_000;

export interface ArmedCommand extends Armed {
  execution: Execution;
  /** The exec that carries its stdin, if that was not sent ahead. */
  feeder: ExecStream | undefined;
}

/** Gets a shell ready to run a command at the word `go`. If this throws, the command has not begun and never will. */
export async function arm(channel: Channel, connection: Connection, run: Run): Promise<ArmedCommand> {
  if (channel.isCramped) throw new OutOfPids();
  const arming = prepare(channel, connection, run);
  try {
    const armed = await unlessAborted(connection.pool.expect(channel, arming, ANSWER_MS), run.signal);
    run.signal.throwIfAborted();
    return armed;
  } catch (error) {
    // Dropping the channel would be quicker, but it may be the one that tells the keeper that we are here.
    channel.finishLater(arming.then((armed) => cancel(channel, armed)));
    throw error;
  }
}

function cancel(channel: Channel, { execution, feeder }: Pick<ArmedCommand, 'execution' | 'feeder'>): Promise<unknown> {
  feeder?.kill();
  execution.mute();
  channel.pass('cancel');
  return execution.done;
}

function answered<T>(answer: T | undefined): T {
  if (answer === undefined) throw new Unreachable('its shell stopped answering');
  return answer;
}

async function prepare(channel: Channel, connection: Connection, run: Run): Promise<ArmedCommand> {
  const { request, stdin } = run;
  const spooled = stdin instanceof Uint8Array && stdin.length <= MAX_SPOOLED_STDIN_BYTES ? stdin : undefined;
  const sendsCommand = request.command.length > MAX_INLINE_COMMAND_BYTES && !run.inline;
  const sendsStdin = stdin && spooled?.length !== 0;
  // Asked apart from the file, whose bytes can't be skipped without a process.
  if ((sendsCommand || sendsStdin) && !answered(await channel.ask(`_sk_has_room ${PIDS_PER_FILE}`)).ok) {
    throw new OutOfPids();
  }
  const files: { command?: string; stdin?: string } = {};
  if (sendsCommand) {
    files.command = `$_sk_scratch/${await sendAhead(channel, 'command', Buffer.from(request.command, 'latin1'))}`;
  }
  if (sendsStdin) files.stdin = await sendAhead(channel, 'stdin', spooled);

  const execution = channel.begin(requestLine(request, files), run.output);
  const armed = answered(await execution.armed);
  if (armed === 'refused') throw new OutOfPids();
  try {
    const needsFeeder = stdin && !spooled && !run.signal.aborted;
    return { ...armed, execution, feeder: needsFeeder ? await openFeeder(channel, connection, armed.pid) : undefined };
  } catch (error) {
    await cancel(channel, { execution, feeder: undefined });
    throw error;
  }
}

/** Without a payload, makes a FIFO. Returns the file's name in the channel's folder. */
async function sendAhead(channel: Channel, kind: string, payload: Uint8Array | undefined): Promise<string> {
  const name = `${channel.commandNumber}.${kind}`;
  const call = payload ? `receive ${name} ${payload.length}` : `make_fifo ${name}`;
  if (answered(await channel.ask(call, payload)).ok) return name;
  throw new SandboxError(
    'LIMIT_REACHED',
    `The sandbox had no room for the command's ${kind}. Free its memory or processes, or stop() it.`,
  );
}

async function openFeeder(channel: Channel, { backend, name }: Connection, pid: number): Promise<ExecStream> {
  const feeder = await backend.exec(name, feederProgram(pid));
  feeder.stderr.resume();
  // An engine's own complaint may come on stdout too, so only our bare newline counts.
  const hasJoined = await new Promise<boolean>((resolve) => {
    feeder.stdout.on('data', (chunk: Buffer) => resolve(chunk.toString() === '\n'));
    void Promise.race([feeder.closed, channel.ended]).then(() => resolve(false));
  });
  if (hasJoined) return feeder;
  feeder.kill();
  throw new Unreachable("the command's input could not be connected");
}
