import type { ExecStream } from '../contract/backend.js';
import { onAbort, unlessAborted, withSignals } from '../util/abort.js';
import { adopt } from './children.js';
import type { Command, Finished } from './command.js';
import { spawn } from './spawn.js';

/** Ctrl-C reaches the host's whole process group, and must not end a client halfway through its work. */
const DETACHED = { detached: true } as const;

/** Streams are held for long. They leave room for the host, and for the calls that end sandboxes. */
export const DESCRIPTORS_LEFT_BY_STREAMS = 12;

export interface RunOptions {
  /** Text for its stdin, or a descriptor to use as its stdin. */
  input?: string | number;
  onSpawn?: (pid: number) => void;
  /** Gets both streams as they come. If it throws, so does the call. */
  onOutput?: (text: string) => void;
}

/** Runs a program to its end. When the signal aborts, kills it and throws the signal's reason. */
export function run(command: Command, parent: AbortSignal, options: RunOptions = {}): Promise<Finished> {
  const { input, onSpawn, onOutput } = options;
  // execa's types stop at descriptor 9; it takes any.
  const stdin = typeof input === 'string' ? { input } : { stdin: (input ?? 'ignore') as 'ignore' };
  return withSignals([parent], (signal, abort) =>
    spawn(command, { ...DETACHED, ...stdin, stripFinalNewline: false }, { signal }, async (child, pid) => {
      const stopListening = onAbort(signal, adopt(child, pid).kill);
      onSpawn?.(pid);
      const pass = (text: string): void => {
        try {
          onOutput?.(text);
        } catch (error) {
          abort(error);
        }
      };
      if (onOutput) for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', pass);
      const { exitCode, stdout, stderr } = await unlessAborted(child, signal).finally(stopListening);
      return { exitCode, stdout, stderr };
    }),
  );
}

/** With `onlyHangUp`, the stream's `kill` leaves the process to see the end of its input and tidy up. */
export function openStream(command: Command, { onlyHangUp = false } = {}): Promise<ExecStream> {
  const spareDescriptors = DESCRIPTORS_LEFT_BY_STREAMS;
  return spawn(command, { ...DETACHED, buffer: false }, { spareDescriptors }, (child, pid) => {
    const { stdin, stdout, stderr } = child;
    const { kill, dropPipes } = adopt(child, pid);
    const closed = new Promise<void>((resolve) => child.once('close', () => resolve()));
    return { stdin, stdout, stderr, closed, kill: onlyHangUp ? dropPipes : kill };
  });
}

/** Starts a program that is meant to outlive this process. If `onSpawn` throws, it is killed. */
export function startDaemon(command: Command, onSpawn: (pid: number) => void): Promise<void> {
  return spawn(command, { ...DETACHED, stdio: 'ignore' }, {}, (child, pid) => {
    const { kill } = adopt(child, pid);
    try {
      onSpawn(pid);
    } catch (error) {
      kill();
      throw error;
    }
  });
}
