// A connection that broke must not end as one that was finished, which would pass a part off as the whole.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codeOf } from '../contract/errors.js';

const NOTHING = Buffer.alloc(0);

/** Aborts the connection. Node can't do that to one that carries TLS, whose peer misses the closing alert instead. */
export function reset(socket: Socket): void {
  // Node's reset fails, and never closes the socket, while the end of its output is under way.
  if (socket.writableEnded || socket.destroyed || 'encrypted' in socket) socket.destroy();
  else socket.resetAndDestroy();
}

/**
 * For a socket's `end` event. libuv reports a reset that arrives together with data as an ordinary end, and leaves the
 * error pending in the kernel. An empty write fetches it, and sends nothing.
 */
export function endedByReset(socket: Duplex): boolean {
  if (socket.writable) socket.write(NOTHING);
  return codeOf(socket.errored) === 'ECONNRESET';
}

/** Calls back once the stream has taken all that was written to it, or has failed to. */
export function whenFlushed(stream: Duplex, then: () => void): void {
  stream.write(NOTHING, () => then());
}
