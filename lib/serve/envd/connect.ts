// The Connect protocol with JSON messages, which is what E2B's SDKs send: https://connectrpc.com/docs/protocol.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context } from 'hono';
import type * as z from 'zod';
import { onAbort, unlessAborted } from '../../util/abort.js';
import { after } from '../../util/timing.js';
import { reply, type SandboxEnv, SENT } from '../http/app.js';
import { chunksOf, decodeJson, readBody, readJson, tooLarge } from '../http/body.js';
import { asHttpError, HttpError } from '../http/failure.js';
import { MAX_MESSAGE_BYTES } from '../limits.js';

export type Call = Context<SandboxEnv>;
type Handler = (c: Call) => Promise<Response>;

const STREAM_TYPE = 'application/connect+json';
const HEADING_BYTES = 5;
const LAST = 2;
/** Within the minute after which many proxies hang up. */
const KEEPALIVE_MS = 45_000;

/** For each of our statuses, Connect's code and the status that goes with that. */
const CODES: Readonly<Record<number, [code: string, status: number]>> = {
  400: ['invalid_argument', 400],
  403: ['permission_denied', 403],
  404: ['not_found', 404],
  408: ['deadline_exceeded', 504],
  409: ['already_exists', 409],
  412: ['failed_precondition', 400],
  413: ['resource_exhausted', 429],
  429: ['resource_exhausted', 429],
  501: ['unimplemented', 501],
  502: ['unavailable', 503],
  503: ['unavailable', 503],
  504: ['deadline_exceeded', 504],
  507: ['resource_exhausted', 429],
};

function failureOf(c: Call, error: unknown): { status: number; code: string; message: string } {
  const { signal } = c.var.tenant;
  const failure = asHttpError(signal.aborted ? signal.reason : error);
  const [code, status] = CODES[failure.status] ?? ['internal', 500];
  if (failure.status === 408 && !c.env.outgoing.headersSent) c.env.outgoing.setHeader('connection', 'close');
  return { status, code, message: failure.message };
}

function requireType({ headers }: IncomingMessage, type: string): void {
  if (headers['content-type']?.split(';')[0]?.trim().toLowerCase() !== type)
    throw new HttpError(415, `This call takes ${type}. The server does not read binary messages.`);
}

/** Undefined for none. */
export function timeoutOf({ req }: Call): number | undefined {
  const given = req.header('connect-timeout-ms') ?? '0';
  if (!/^\d{1,10}$/.test(given)) throw new HttpError(400, 'Connect-Timeout-Ms must be a number of up to 10 digits.');
  return Number(given) || undefined;
}

/** Aborts once nobody waits for the answer. */
export function whileAsked({ env: { outgoing } }: Call): AbortSignal {
  const controller = new AbortController();
  if (outgoing.closed) controller.abort();
  else outgoing.once('close', () => controller.abort());
  return controller.signal;
}

export const timedOut = (): HttpError => new HttpError(504, 'The call has reached its timeout');

function envelope(flags: number, message: object): Buffer {
  const bytes = Buffer.from(' '.repeat(HEADING_BYTES) + JSON.stringify(message));
  bytes.writeUInt8(flags);
  bytes.writeUInt32BE(bytes.length - HEADING_BYTES, 1);
  return bytes;
}

async function* messagesIn<T>(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  schema: z.ZodType<T>,
): AsyncGenerator<T> {
  let [held, heldBytes, wanted]: [Buffer[], number, number] = [[], 0, HEADING_BYTES];
  for await (const chunk of chunks) {
    held.push(chunk);
    heldBytes += chunk.length;
    while (heldBytes >= wanted) {
      const bytes = held.length === 1 ? (held[0] as Buffer) : Buffer.concat(held);
      if (bytes[0] !== 0) throw new HttpError(400, 'A message must not be compressed, or have any other flag.');
      wanted = HEADING_BYTES + bytes.readUInt32BE(1);
      if (wanted > MAX_MESSAGE_BYTES) throw tooLarge(MAX_MESSAGE_BYTES);
      held = [bytes];
      if (heldBytes < wanted) break;
      yield decodeJson(schema, bytes.subarray(HEADING_BYTES, wanted));
      [held, heldBytes, wanted] = [[bytes.subarray(wanted)], heldBytes - wanted, HEADING_BYTES];
    }
  }
  if (heldBytes > 0) throw new HttpError(400, 'The request ends in the middle of a message.');
}

/** The messages that a call sends. */
export class Stream {
  /** Aborts when the client leaves, its timeout passes, or the sandbox stops running. */
  readonly signal: AbortSignal;
  readonly #outgoing: ServerResponse;

  constructor(outgoing: ServerResponse, signal: AbortSignal) {
    this.#outgoing = outgoing;
    this.signal = signal;
  }

  /** Resolves once there is room for the next. */
  async send(message: object): Promise<void> {
    const { signal } = this;
    if (signal.aborted || this.#outgoing.write(envelope(0, message))) return;
    await once(this.#outgoing, 'drain', { signal }).catch(() => {});
  }

  /** From now until the call's end. */
  keepAlive(message: object): void {
    const beat = (): unknown => this.#outgoing.writableNeedDrain || this.send(message);
    const timer = setInterval(beat, KEEPALIVE_MS).unref();
    onAbort(this.signal, () => clearInterval(timer));
  }
}

/** Once a stream has its type right, its status is 200, and its last message says how it went. */
function streaming(serve: (c: Call, stream: Stream) => Promise<void>): Handler {
  return async (c) => {
    const { incoming, outgoing } = c.env;
    requireType(incoming, STREAM_TYPE);
    const [controller, timeoutMs] = [new AbortController(), timeoutOf(c) ?? Infinity];
    const { signal } = c.var.tenant;
    const hangUp = (): void => controller.abort(null);
    const cleanups = [
      after(timeoutMs, () => controller.abort(timedOut())),
      onAbort(signal, () => controller.abort(signal.reason)),
    ];
    outgoing.once('close', hangUp).setHeader('content-type', STREAM_TYPE);
    if (incoming.socket.destroyed) hangUp();
    const last = await serve(c, new Stream(outgoing, controller.signal)).then(
      () => ({}),
      (error) => {
        const { code, message } = failureOf(c, error);
        return { error: { code, message } };
      },
    );
    for (const cleanUp of [...cleanups, hangUp]) cleanUp();
    outgoing.end(envelope(LAST, last));
    return SENT;
  };
}

export function unary<T>(schema: z.ZodType<T>, serve: (request: T, c: Call) => Promise<object | undefined>): Handler {
  return async (c) => {
    requireType(c.env.incoming, 'application/json');
    try {
      return reply(c, (await serve(await readJson(c.env.incoming, schema, MAX_MESSAGE_BYTES), c)) ?? {});
    } catch (error) {
      const { status, ...failure } = failureOf(c, error);
      return reply(c, failure, status);
    }
  };
}

export function serverStream<T>(
  schema: z.ZodType<T>,
  serve: (request: T, stream: Stream, c: Call) => Promise<void>,
): Handler {
  return streaming(async (c, stream) => {
    const { value, done } = await messagesIn([await readBody(c.env.incoming, MAX_MESSAGE_BYTES)], schema).next();
    if (done) throw new HttpError(400, 'The request has no message.');
    stream.signal.throwIfAborted();
    await serve(value, stream, c);
  });
}

export function clientStream<T>(
  schema: z.ZodType<T>,
  serve: (requests: AsyncIterable<T>, c: Call) => Promise<void>,
): Handler {
  return streaming(async (c, stream) => {
    await unlessAborted(serve(messagesIn(chunksOf(c.env.incoming), schema), c), stream.signal);
    await stream.send({});
  });
}
