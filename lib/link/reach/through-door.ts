import { randomBytes } from 'node:crypto';
import { closeSync, constants, openSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { requireDescriptors } from '../../host/shortage.js';
import { DESCRIPTORS_LEFT_BY_STREAMS } from '../../host/subprocess.js';
import { deferred } from '../../util/timing.js';
import { AGENT_BUILD } from '../scripts.generated.js';
import type { Transport } from '../wire/wire.js';

/** Leaves room to start a client as well: it is the last resort at exit. */
const DESCRIPTORS_NEEDED = 2 * DESCRIPTORS_LEFT_BY_STREAMS + 3;

export interface Invitation {
  /** It may never settle. An agent that starts later still answers. */
  answer: Promise<Transport>;
  /** Stops listening, and hangs up on an answer other than this one. */
  end(taken: Transport | undefined): void;
}

/**
 * Listens on a socket in the door, which the agent watches. That way round the folder can be read-only, so the sandbox
 * can neither fill it nor put a link in the socket's place. Undefined where that can't be done.
 */
export function invite(door: string): Invitation | undefined {
  // Elsewhere the engine is in a virtual machine, which shares no socket with us.
  if (process.platform !== 'linux') return undefined;
  const answered = deferred<Transport>();
  let answer: Transport | undefined;
  let folder: number | undefined;
  const server: Server = createServer((socket) => {
    socket.on('error', () => {}).unref();
    if (answer) return void socket.destroy();
    answer = { stdin: socket, stdout: socket, kill: () => socket.destroy() };
    answered.resolve(answer);
  });
  const end = (taken?: Transport): void => {
    // Closing deletes the socket by its path, which leads through the descriptor.
    server.close();
    if (folder !== undefined) closeSync(folder);
    if (answer !== taken) answer?.kill();
  };
  try {
    requireDescriptors(DESCRIPTORS_NEEDED);
    folder = openSync(door, constants.O_RDONLY);
    // A socket's own path may have only about a hundred bytes.
    const path = `/proc/self/fd/${folder}/${AGENT_BUILD}.${randomBytes(8).toString('hex')}`;
    // The change of its mode, which comes once it listens, is what the agent notices.
    server.on('error', () => {}).listen({ path, exclusive: true, readableAll: true, writableAll: true });
    server.unref();
    return { answer: answered.promise, end };
  } catch {
    return void end();
  }
}
