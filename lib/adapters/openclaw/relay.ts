// OpenClaw runs a command by starting a program on the host. Ours only joins its streams to this process, which has the
// link to the sandbox. They meet on loopback, since a socket's file would outlive a SIGKILL.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { messageOf } from '../../contract/errors.js';
import type { ExecSpec } from './host.js';

export interface Streams {
  stdin: Readable;
  stdout: Writable;
  stderr: Writable;
}

const OUR_FAILURE = 125;
const TOKEN_LENGTH = 32;

/** It opens one connection for each stream, and a fourth that brings the exit code. Each begins with the token and its number. */
const PROGRAM = `
const { SANDKEEPER_PORT: port, SANDKEEPER_TOKEN: token } = process.env;
const [stdin, stdout, stderr, exit] = [0, 1, 2, 3].map((number) => {
  const socket = require('node:net').connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  socket.write(token + number);
  return socket;
});
process.exitCode = ${OUR_FAILURE};
process.stdin.pipe(stdin);
stdout.pipe(process.stdout);
stderr.pipe(process.stderr);
exit.on('data', ([code]) => (process.exitCode = code));
exit.on('close', () => [stdin, process.stdin].forEach((stream) => stream.destroy()));`;

/** Resolves to the connection's number, if it begins with the token. */
function numberOf(socket: Socket, token: Buffer): Promise<number | undefined> {
  return new Promise((resolve) => {
    socket
      .on('close', () => resolve(undefined))
      .on('readable', function check() {
        const greeting: Buffer | null = socket.read(TOKEN_LENGTH + 1);
        if (greeting === null) return;
        socket.off('readable', check);
        const isOurs = greeting.length > TOKEN_LENGTH && timingSafeEqual(greeting.subarray(0, TOKEN_LENGTH), token);
        resolve(isOurs ? Number(greeting.toString('latin1', TOKEN_LENGTH)) : undefined);
      });
  });
}

/** Gives a program that stands for `run`. That is called once, when the program starts, and aborted when it ends. */
export async function relay(
  run: (streams: Streams, signal: AbortSignal) => Promise<number>,
): Promise<Omit<ExecSpec, 'stdinMode'>> {
  const token = randomBytes(TOKEN_LENGTH / 2).toString('hex');
  const over = new AbortController();
  const [accepted, joined] = [new Set<Socket>(), new Map<number | undefined, Socket>()];
  let running: Promise<void> | undefined;

  async function serve(stdin: Socket, stdout: Socket, stderr: Socket, exit: Socket): Promise<void> {
    exit.on('end', () => over.abort()).on('close', () => over.abort());
    for (const socket of [stdout, stderr, exit]) socket.resume();
    const code = await run({ stdin, stdout, stderr }, over.signal).catch((error: unknown) => {
      stderr.write(`[sandkeeper: ${messageOf(error)}]`);
      return OUR_FAILURE;
    });
    stdout.end();
    stderr.end();
    exit.end(Buffer.of(code));
  }

  const server = createServer({ allowHalfOpen: true, noDelay: true }, async (socket) => {
    accepted.add(socket.on('error', () => {}).on('close', () => accepted.delete(socket)));
    const number = await numberOf(socket, Buffer.from(token));
    if (number === undefined || joined.has(number)) return void socket.destroy();
    joined.set(number, socket);
    const [stdin, stdout, stderr, exit] = [0, 1, 2, 3].map((wanted) => joined.get(wanted));
    if (!stdin || !stdout || !stderr || !exit) return;
    server.close();
    running ??= serve(stdin, stdout, stderr, exit);
  });
  await once(
    server
      .on('error', () => {})
      .listen(0, '127.0.0.1')
      .unref(),
    'listening',
  );

  return {
    argv: [process.execPath, '--eval', PROGRAM],
    env: { SANDKEEPER_PORT: String((server.address() as AddressInfo).port), SANDKEEPER_TOKEN: token },
    // Otherwise Node would start in the workspace, which the sandbox writes.
    cwd: '/',
    async finalizeToken() {
      over.abort();
      server.close();
      for (const socket of accepted) socket.destroy();
      await running;
    },
  };
}
