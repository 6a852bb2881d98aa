import { Capture } from '../link/capture.js';
import { OutOfPids, onceThereIsRoom } from '../link/not-begun.js';
import { withSignals } from '../util/abort.js';
import type { Channel } from './channel.js';
import type { Connection, Ending } from './connection.js';
import type { Output } from './execution.js';
import { withArguments } from './programs.js';
import { runOn } from './run.js';

const SCRIPT_TIMEOUT_MS = 120_000;
/** How long a script waits for the sandbox to come off its pid limit. */
const ROOM_MS = 2000;
const NO_ROOM_EXIT_CODE = 199;
/** Our scripts run no more than three programs at once. */
const ROOM_CHECK = `_sk_has_room 3 || exit ${NO_ROOM_EXIT_CODE}`;

/** One of our own scripts, to run in the sandbox. */
export interface Script {
  program: string;
  /** Byte strings. */
  args?: readonly (string | number)[];
  stdin?: Uint8Array;
  inline?: boolean;
  /** It starts no process and never exits, so at the pid limit a listener can run it. */
  isBuiltinOnly?: boolean;
  /** Where relative paths start: the default shell's directory, else this. */
  start?: string;
  /** The script is killed if it prints more. */
  maxOutputBytes?: number;
  /** Told how much the script has printed, each time that grows. */
  onProgress?: (bytesSoFar: number) => void;
}

export interface ScriptResult extends Pick<Ending, 'outcome' | 'exitCode'> {
  stdout: Buffer;
  tooLong: boolean;
  /** Why it failed, as far as that can be told. */
  complaint: string;
}

type Status = Pick<Ending, 'outcome' | 'exitCode'>;

export function runScriptOn(
  channel: Channel,
  connection: Connection,
  script: Script,
  signal: AbortSignal,
): Promise<ScriptResult> {
  return withSignals([signal], async (linked, abort) => {
    const stdout = new Capture(script.maxOutputBytes ?? 4 * 1024 * 1024);
    const stderr = new Capture(1024);
    const output: Output = {
      stdout(bytes) {
        stdout.push(bytes);
        if (stdout.truncated) abort();
        else script.onProgress?.(stdout.total);
      },
      stderr: (bytes) => stderr.push(bytes),
    };
    const { outcome, exitCode } = await runInShell(channel, connection, script, output, linked).catch((error) =>
      error instanceof OutOfPids && script.isBuiltinOnly
        ? runInListener(channel, connection, script, output)
        : Promise.reject(error),
    );
    const fallback = { exited: `exit code ${exitCode}`, timeout: 'it timed out', interrupted: 'it was interrupted' };
    const complaint = outcome === 'lost' ? 'the sandbox was lost' : stderr.finish().trim() || fallback[outcome];
    return { outcome, exitCode, stdout: stdout.bytes(), tooLong: stdout.truncated, complaint };
  });
}

export function runScript(connection: Connection, script: Script, signal: AbortSignal): Promise<ScriptResult> {
  return onceThereIsRoom(ROOM_MS, signal, () =>
    connection.pool.use(signal, (channel) => runScriptOn(channel, connection, script, signal)),
  );
}

async function runInShell(
  channel: Channel,
  connection: Connection,
  script: Script,
  output: Output,
  signal: AbortSignal,
): Promise<Status> {
  const command = withArguments(`${ROOM_CHECK}\n${script.program}`, script.args ?? []);
  const ending = await runOn(channel, connection, {
    request: { command, plain: true, start: script.start ?? '/', shell: script.start && 'default' },
    stdin: script.stdin,
    inline: script.inline,
    timeoutMs: SCRIPT_TIMEOUT_MS,
    signal,
    output,
  });
  if (ending.exitCode === NO_ROOM_EXIT_CODE) throw new OutOfPids();
  return ending;
}

async function runInListener(channel: Channel, { pool }: Connection, script: Script, output: Output): Promise<Status> {
  await pool.settle(channel);
  const program = withArguments(script.program, script.args ?? []);
  const reply = await pool.expect(channel, channel.evaluate(program, output), SCRIPT_TIMEOUT_MS);
  return reply ? { outcome: 'exited', exitCode: reply.ok ? 0 : 1 } : { outcome: 'lost', exitCode: null };
}
