import { finished, Readable, type Writable } from 'node:stream';
import { onAbort, withSignals } from '../../util/abort.js';
import { type Deferred, deferred } from '../../util/timing.js';

/** Reached only by a command that is being killed, whose output can't be held back. */
const MAX_UNSENT_BYTES = 16 * 1024 * 1024;

/** Returns a promise while its reader is behind, which holds the command back. */
type Sink = (bytes: Buffer) => Promise<void> | undefined;

interface Streams {
  stdin?: unknown;
  stdout?: Writable | undefined;
  stderr?: Writable | undefined;
  signal?: AbortSignal | undefined;
}

/** A stream that breaks aborts the command: it must not look like the end of the input, nor crash the host. */
export function withStreams<T>(
  { stdin, stdout, stderr, signal }: Streams,
  task: (
    signal: AbortSignal | undefined,
    sinks: { stdout?: Sink | undefined; stderr?: Sink | undefined },
  ) => Promise<T>,
): Promise<T> {
  if (!(stdin instanceof Readable || stdout || stderr)) return task(signal, {});
  return withSignals([signal], (either, abort) => {
    const listening =
      stdin instanceof Readable ? [finished(stdin, { writable: false }, (error) => error && abort())] : [];
    const sinkFor = (stream: Writable): Sink => {
      let drained: Deferred<void> | undefined;
      const carryOn = (): void => {
        drained?.resolve();
        drained = undefined;
      };
      stream.on('drain', carryOn);
      listening.push(
        () => stream.off('drain', carryOn),
        onAbort(either, carryOn),
        finished(stream, { readable: false }, () => abort()),
      );
      return (bytes) => {
        if (!stream.writable || stream.writableLength > MAX_UNSENT_BYTES) return undefined;
        if (stream.write(bytes) || either.aborted) return undefined;
        drained ??= deferred();
        return drained.promise;
      };
    };
    return task(either, { stdout: stdout && sinkFor(stdout), stderr: stderr && sinkFor(stderr) }).finally(() => {
      for (const stopListening of listening) stopListening();
    });
  });
}
