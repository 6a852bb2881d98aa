import { randomBytes } from 'node:crypto';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { requireDescriptors } from '../../host/shortage.js';
import { DESCRIPTORS_LEFT_BY_STREAMS } from '../../host/subprocess.js';
import { deferred } from '../../util/timing.js';
import { AGENT_BUILD } from '../scripts.generated.js';
import type { Transport } from '../wire/wire.js';

/** Leaves room to start a client as well: it is the last resort at exit. */
const DESCRIPTORS_NEEDED = 2 * DESCRIPTORS_LEFT_BY_STREAMS + 4;

/** A FIFO that the agent reads. */
export const bellIn = (door: string): string => join(door, `bell.${AGENT_BUILD}`);

export interface Ringing {
  /** Whether an agent had the bell open. One that opens it later still hears. */
  wasHeard: boolean;
  /** It may never settle. */
  answer: Promise<Transport>;
  /** Stops ringing, and hangs up on an answer other than this one. */
  end(taken: Transport | undefined): void;
}

function hasReader(fifo: string): boolean {
  try {
    closeSync(openSync(fifo, constants.O_WRONLY | constants.O_NONBLOCK));
    return true;
  } catch {
    return false;
  }
}

/**
 * Listens on a socket in the door, and asks the agent to connect to it. That way round the folder can be read-only, so the
 * sandbox can neither fill it nor put a link in the socket's place. Undefined where that can't be done.
 */
export function ring(door: string): Ringing | undefined {
  // Elsewhere the engine is in a virtual machine, which shares no socket with us.
  if (process.platform !== 'linux') return undefined;
  const [name, answered, descriptors] = [randomBytes(8).toString('hex'), deferred<Transport>(), [] as number[]];
  let answer: Transport | undefined;
  const server: Server = createServer((socket) => {
    socket.on('error', () => {}).unref();
    if (answer) return void socket.destroy();
    answer = { stdin: socket, stdout: socket, kill: () => socket.destroy() };
    answered.resolve(answer);
  });
  const end = (taken?: Transport): void => {
    // Closing deletes the socket by its path, which leads through one of the descriptors.
    server.close();
    for (const descriptor of descriptors.splice(0)) closeSync(descriptor);
    if (answer !== taken) answer?.kill();
  };
  try {
    requireDescriptors(DESCRIPTORS_NEEDED);
    const wasHeard = hasReader(bellIn(door));
    descriptors.push(openSync(door, constants.O_RDONLY));
    descriptors.push(openSync(bellIn(door), constants.O_RDWR | constants.O_NONBLOCK));
    // A socket's own path may have only about a hundred bytes.
    const path = `/proc/self/fd/${descriptors[0]}/${name}`;
    server.on('error', () => {}).listen({ path, exclusive: true, readableAll: true, writableAll: true });
    server.unref();
    writeSync(descriptors[1] ?? -1, `${name}\n`);
    return { wasHeard, answer: answered.promise, end };
  } catch {
    return void end();
  }
}
