import type { IncomingMessage } from 'node:http';
import type * as z from 'zod';
import { parseJson } from '../../util/json.js';
import { within } from '../../util/timing.js';
import { BODY_MS, MAX_CONTROL_BYTES } from '../limits.js';
import { HttpError } from './failure.js';

export const tooLarge = (mostBytes: number): HttpError =>
  new HttpError(413, `The request is over the limit of ${mostBytes / 2 ** 20} MiB.`);

/** Leaving it early leaves the connection open, for the answer. */
export async function* chunksOf(incoming: IncomingMessage, mostBytes = Infinity): AsyncGenerator<Buffer> {
  if (Number(incoming.headers['content-length']) > mostBytes) throw tooLarge(mostBytes);
  try {
    yield* limited(incoming.iterator({ destroyOnReturn: false }), mostBytes);
  } catch (error) {
    throw error === incoming.errored ? new HttpError(400, 'The request was cut off.') : error;
  }
}

export async function* limited(chunks: AsyncIterable<Buffer>, mostBytes: number): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > mostBytes) throw tooLarge(mostBytes);
    yield chunk;
  }
}

export async function readBody(incoming: IncomingMessage, mostBytes: number): Promise<Buffer> {
  const read = async (): Promise<Buffer> => {
    const chunks: Buffer[] = [];
    for await (const chunk of chunksOf(incoming, mostBytes)) chunks.push(chunk);
    return Buffer.concat(chunks);
  };
  const body = await within(BODY_MS, read());
  if (!body) throw new HttpError(408, `The request's body did not arrive within ${BODY_MS / 1000} s.`);
  return body;
}

/** The error names the field, and never shows its value. */
export function checked<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path = [], message } = result.error.issues[0] ?? {};
  throw new HttpError(400, `${path.join('.').slice(0, 200) || 'The request'}: ${message}`);
}

/** An empty body is an object with no fields, and a null is a field that was left out. */
export function decodeJson<T>(schema: z.ZodType<T>, body: Buffer): T {
  const value = body.length === 0 ? {} : parseJson(body.toString());
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw new HttpError(400, 'The request must be an object in JSON.');
  return checked(schema, Object.fromEntries(Object.entries(value).filter(([, field]) => field !== null)));
}

export async function readJson<T>(
  incoming: IncomingMessage,
  schema: z.ZodType<T>,
  mostBytes = MAX_CONTROL_BYTES,
): Promise<T> {
  return decodeJson(schema, await readBody(incoming, mostBytes));
}
