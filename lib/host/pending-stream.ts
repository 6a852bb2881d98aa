import { PassThrough, type Readable, type Writable } from 'node:stream';
import type { ExecStream } from '../contract/backend.js';
import { messageOf } from '../contract/errors.js';
import { onAbort } from '../util/abort.js';

export type HangUp = () => void;

/** The connection's side of an ExecStream. */
export interface Ends {
  stdin: Readable;
  stdout: Writable;
  stderr: Writable;
  /** The process has ended, or the connection has. */
  finish(complaint?: string): void;
  /** Lets another stream be the connection. */
  joinTo(stream: ExecStream): HangUp;
}

/** An ExecStream that can be written to, and killed, while its connection is still being made. */
export function pendingStream(connect: (ends: Ends, signal: AbortSignal) => Promise<HangUp>): ExecStream {
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const killed = new AbortController();
  const finish = (complaint?: string): void => {
    if (complaint && stderr.writable) stderr.write(`${complaint}\n`);
    stdin.destroy();
    for (const output of [stdout, stderr]) {
      output.end();
      // As with a child process, output that nobody reads does not put off the end.
      if (output.readableFlowing === null) output.resume();
    }
  };
  const joinTo = (stream: ExecStream): HangUp => {
    stdin.pipe(stream.stdin);
    stream.stdout.pipe(stdout, { end: false });
    stream.stderr.pipe(stderr, { end: false });
    void stream.closed.then(() => finish());
    return stream.kill;
  };
  for (const stream of [stdin, stdout, stderr]) stream.on('error', () => {});
  const delivered = [stdout, stderr].map((output) => new Promise((resolve) => output.once('close', resolve)));
  connect({ stdin, stdout, stderr, finish, joinTo }, killed.signal).then(
    (hangUp) => onAbort(killed.signal, hangUp),
    (error) => finish(messageOf(error)),
  );
  const kill = (): void => {
    killed.abort();
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
  };
  return { stdin, stdout, stderr, closed: Promise.all(delivered).then(() => {}), kill };
}
