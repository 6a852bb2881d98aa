import { connect } from 'node:net';
import { afterAll, beforeAll } from 'vitest';
import { quote } from '../../dist/util/quote.js';
import { World } from './world.js';

const INETD = `import socket, subprocess, sys
address, port, command = sys.argv[1:]
server = socket.create_server((address, int(port)), family=socket.AF_INET6 if ':' in address else socket.AF_INET, backlog=512)
while True:
    with server.accept()[0] as client:
        subprocess.Popen(command, shell=True, stdin=client, stdout=client)`;

/** Starts a server in the sandbox that runs a command for each connection, with that as its stdin and stdout. */
export async function serve(box, port, command, address = '127.0.0.1') {
  const job =
    await box.spawn(`if command -v python3; then exec python3 -c ${quote(INETD)} ${address} ${port} ${quote(command)}
    else exec nc -ll -p ${port} ${address} -e sh -c ${quote(command)}; fi`);
  await box.ports.wait(port);
  return job;
}

/** One world for all tests of a `describe`, which `setUp` gets before the first. */
export function sharingWorld(engine, setUp) {
  const endings = [];
  beforeAll(() => setUp(new World(engine, (ending) => endings.unshift(ending))));
  afterAll(async () => {
    for (const ending of endings) await ending();
  });
}

/** Sends everything, ends its side, and resolves to all that comes back. */
export function exchange(socket, bytes) {
  const chunks = [];
  return new Promise((resolve, reject) => {
    socket.on('data', (chunk) => chunks.push(chunk)).on('error', reject);
    socket.on('close', () => resolve(Buffer.concat(chunks))).end(bytes);
  });
}

export const closingOf = (socket) => new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));

export const dial = ({ port }, host = '127.0.0.1') => connect({ port, host, allowHalfOpen: true });

/** Whether the host's loopback takes a connection there. */
export function isOpen(forward) {
  return new Promise((resolve) => {
    const socket = dial(forward).on('connect', () => resolve(Boolean(socket.destroy())));
    socket.on('error', ({ code }) => resolve(code !== 'ECONNREFUSED'));
  });
}
