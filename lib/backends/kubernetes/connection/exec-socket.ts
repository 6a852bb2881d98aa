import { Writable } from 'node:stream';
import type { WebSocket } from 'ws';
import { lazyImport } from '../../../host/lazy-import.js';
import type { Ends, HangUp } from '../../../host/pending-stream.js';
import { isRecord } from '../../../options/schema.js';
import { onAbort } from '../../../util/abort.js';
import { parseJson } from '../../../util/json.js';
import { isAbsence, isRefusal, shortened } from './request.js';
import { type ApiServer, bodyOf, refusalOf, whenConnected } from './server.js';

/** Earlier versions can't close stdin and go on reading. Each message starts with the number of its channel. */
const PROTOCOL = 'v5.channel.k8s.io';
const [STDIN, STDOUT, STDERR, STATUS, CLOSE] = [0, 1, 2, 3, 255];
const MAX_SENT_BYTES = 64 * 1024;
/** Keeps load balancers from closing an idle channel. */
const PING_MS = 20_000;
const MAX_UNANSWERED_PINGS = 3;
/** More input than this may be waiting for the process to read it, with our pings behind it. */
const BACKLOG_BYTES = 32 * 1024;

const loadWs = lazyImport('ws', () => import('ws'));

/** Returns a function that gives the number of bytes sent so far. */
function carryInput(socket: WebSocket, { stdin }: Ends): () => number {
  let sent = 0;
  const sink = new Writable({
    write(chunk: Buffer, _encoding, done) {
      const sendFrom = (start: number): void => {
        const piece = chunk.subarray(start, start + MAX_SENT_BYTES);
        if (piece.length === 0) return void done();
        sent += piece.length;
        socket.send(Buffer.concat([Buffer.of(STDIN), piece]), (error) =>
          error ? done(error) : sendFrom(start + piece.length),
        );
      };
      sendFrom(0);
    },
    final: (done) => socket.send(Buffer.of(CLOSE, STDIN), done),
  });
  stdin.pipe(sink.on('error', () => {}));
  return () => sent;
}

/** Undefined for a process that ran, whatever its exit code. */
function complaintIn(text: string): string | undefined {
  const status = parseJson(text);
  if (!isRecord(status)) return 'The connection to the pod was lost.';
  const hasRun = status.status === 'Success' || status.reason === 'NonZeroExitCode';
  return hasRun ? undefined : shortened(String(status.message));
}

function carryOutput(socket: WebSocket, { stdout, stderr, finish }: Ends): void {
  let status = '';
  socket.on('message', (message: Buffer) => {
    const [channel, content] = [message[0], message.subarray(1)];
    const output = channel === STDOUT ? stdout : channel === STDERR ? stderr : undefined;
    if (channel === STATUS) status += content.toString();
    else if (content.length > 0 && output?.write(content) === false) socket.pause();
  });
  const resumeIfDrained = (): void => {
    if (!stdout.writableNeedDrain && !stderr.writableNeedDrain) socket.resume();
  };
  for (const output of [stdout, stderr]) output.on('drain', resumeIfDrained).on('close', resumeIfDrained);
  socket.on('close', () => finish(complaintIn(status)));
}

/** Ends a connection that has died unseen. It counts pings, not time, so a host that was suspended ends none. */
function watchOver(socket: WebSocket, sentBytes: () => number): void {
  let unanswered = 0;
  let arrivedBytes = 0;
  const timer = setInterval(() => {
    const couldAnswer = !socket.isPaused && sentBytes() - arrivedBytes < BACKLOG_BYTES;
    unanswered = couldAnswer ? unanswered + 1 : 0;
    if (unanswered > MAX_UNANSWERED_PINGS) socket.terminate();
    else socket.ping(String(sentBytes()));
  }, PING_MS).unref();
  socket.on('pong', (echo) => {
    unanswered = 0;
    arrivedBytes = Number(echo.toString()) || arrivedBytes;
  });
  socket.on('message', () => (unanswered = 0));
  socket.on('close', () => clearInterval(timer));
}

/**
 * Joins a process in a pod to these ends. Undefined if the WebSocket is turned down: by an older server, a proxy, or a
 * Role without `get` on pods/exec. kubectl has an older protocol for those.
 */
export async function execOverSocket(
  server: ApiServer,
  { path, pod }: { path: string; pod: string },
  ends: Ends,
  signal: AbortSignal,
): Promise<HangUp | undefined> {
  const [{ WebSocket }, prepared] = await Promise.all([loadWs(), server.prepare(path, signal)]);
  signal.throwIfAborted();
  let stopListening = (): void => {};
  return new Promise<HangUp | undefined>((resolve, reject) => {
    let explain = (error: unknown): unknown => error;
    let isAnswered = false;
    const socket = new WebSocket(prepared.url, PROTOCOL, {
      agent: prepared.agents.streams,
      headers: prepared.headers,
      perMessageDeflate: false,
      finishRequest(request) {
        explain = whenConnected(request, () => request.end());
      },
    });
    const hangUp = (): void => socket.terminate();
    stopListening = onAbort(signal, () => {
      reject(signal.reason);
      hangUp();
    });
    socket.once('upgrade', () => (isAnswered = true));
    socket.on('error', (error) => (isAnswered ? resolve(undefined) : reject(explain(error))));
    socket.once('unexpected-response', async (_request, response) => {
      const refusal = refusalOf(response, await bodyOf(response).catch(() => ''), prepared);
      if (isAbsence(refusal, pod) || isRefusal(refusal, 'Unauthorized')) reject(refusal);
      else resolve(undefined);
      hangUp();
    });
    socket.once('open', () => {
      carryOutput(socket, ends);
      watchOver(socket, carryInput(socket, ends));
      resolve(hangUp);
    });
  }).finally(() => stopListening());
}
