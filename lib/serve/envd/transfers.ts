// The route /files: spec/envd/envd.yaml in E2B's repository.
import { once } from 'node:events';
import { posix } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Busboy, type BusboyHeaders } from '@fastify/busboy';
import { mimes } from 'hono/utils/mime';
import { unlessAborted } from '../../util/abort.js';
import { reply, SENT } from '../http/app.js';
import { chunksOf, limited } from '../http/body.js';
import { absent, HttpError, messageOf } from '../http/failure.js';
import { MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES } from '../limits.js';
import { Caller } from './caller.js';
import type { Call } from './connect.js';

type Bytes = AsyncIterable<Buffer>;
type Write = (path: string, content: Bytes) => Promise<void>;

const TYPES = new Map(Object.entries(mimes));

const callerOf = ({ req, var: { tenant } }: Call): Promise<Caller> => Caller.named(tenant, req.query('username'));

const malformed = (error: unknown): HttpError =>
  error instanceof HttpError ? error : new HttpError(400, `The upload is malformed: ${messageOf(error)}.`);

export async function download(c: Call): Promise<Response> {
  const [caller, { outgoing }] = [await callerOf(c), c.env];
  const path = await caller.resolve(c.req.query('path') ?? '');
  const { box, signal } = caller.tenant;
  const content = box.files.createReadStream(path, caller.as);
  try {
    await once(content, 'readable', { signal });
    // A sandbox's file must never run as a page of this origin.
    outgoing.writeHead(200, {
      'content-type': TYPES.get(posix.extname(path).slice(1).toLowerCase()) ?? 'application/octet-stream',
      'content-disposition': `attachment; filename*=UTF-8''${encodeURIComponent(posix.basename(path)).replaceAll("'", '%27')}`,
      'content-security-policy': "sandbox; default-src 'none'",
      'x-content-type-options': 'nosniff',
      'cache-control': 'no-store',
    });
    await pipeline(content, outgoing, { signal }).catch(() => {});
    return SENT;
  } finally {
    content.destroy();
  }
}

async function* contentOf({ env: { incoming } }: Call): Bytes {
  const { 'content-encoding': encoding = 'identity' } = incoming.headers;
  const chunks = chunksOf(incoming, MAX_UPLOAD_BYTES);
  if (encoding === 'identity') return yield* chunks;
  if (encoding !== 'gzip') throw new HttpError(415, 'An upload may be compressed with gzip, and nothing else.');
  const unzipped = createGunzip();
  pipeline(chunks, unzipped).catch(() => {});
  try {
    yield* limited(unzipped, MAX_UPLOAD_BYTES);
  } catch (error) {
    throw malformed(error);
  }
}

/** One file at a time, and the parser is never more than a chunk ahead. */
async function writeParts(headers: BusboyHeaders, content: Bytes, write: Write): Promise<void> {
  const failed = new AbortController();
  const fail = (error: unknown): void => failed.abort(error);
  const failToParse = (error: unknown): void => fail(malformed(error));
  let [earlier, all] = [Promise.resolve(), Promise.resolve()];
  let latest: Readable | undefined;
  try {
    const parser = await (async () => new Busboy({ headers, preservePath: true, limits: { fields: 0 } }))().catch(
      (error) => Promise.reject(malformed(error)),
    );
    const parsed = new Promise((resolve) => parser.on('finish', resolve).on('error', failToParse));
    parser.on('file', (field, file: Readable, name) => {
      file.on('error', failToParse);
      if (field !== 'file') return void file.resume();
      [earlier, latest] = [all, file];
      all = all.then(() => (failed.signal.aborted ? undefined : write(name ?? '', file))).catch(fail);
    });
    for await (const chunk of content) {
      await unlessAborted(
        new Promise((resolve) => parser.write(chunk, resolve)).then(() => earlier),
        failed.signal,
      );
    }
    parser.end();
    await unlessAborted(
      parsed.then(() => all),
      failed.signal,
    );
    failed.signal.throwIfAborted();
  } catch (error) {
    fail(error);
    latest?.destroy();
    throw error;
  }
}

export async function upload(c: Call): Promise<Response> {
  const { headers } = c.env.incoming;
  if (Object.keys(headers).some((name) => name.startsWith('x-metadata-'))) throw absent("a file's metadata");
  const [caller, given, type = ''] = [await callerOf(c), c.req.query('path'), headers['content-type']];
  const written: { name: string; path: string; type: 'file' }[] = [];
  const write: Write = async (name, content) => {
    if (!given && !name) throw new HttpError(400, 'The upload has no path.');
    if (given && written.length > 0) throw new HttpError(400, 'An upload with a path takes one file.');
    if (written.length === MAX_UPLOAD_FILES)
      throw new HttpError(413, `An upload takes ${MAX_UPLOAD_FILES} files at most.`);
    const path = await caller.resolve(given || name);
    const { box, signal } = caller.tenant;
    await pipeline(Readable.from(content), box.files.createWriteStream(path, caller.as), { signal });
    written.push({ name: posix.basename(path), path, type: 'file' });
  };
  if (/^multipart\/form-data/i.test(type)) await writeParts({ ...headers, 'content-type': type }, contentOf(c), write);
  else if (/^application\/octet-stream/i.test(type)) await write('', contentOf(c));
  else throw new HttpError(415, 'An upload must be multipart/form-data or application/octet-stream.');
  if (written.length === 0) throw new HttpError(400, 'The upload has no part named "file".');
  return reply(c, written);
}
