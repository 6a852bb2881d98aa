import { addAbortSignal } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Experimental_SandboxSession as Session } from 'ai';
import { type Sandbox, SandboxError } from '../../index.js';
import { NEVER } from '../../util/abort.js';
import { BaseDirectory, statTarget, unlessMissing } from '../common/files.js';
import { Notices } from '../common/notices.js';
import { Order } from '../common/order.js';
import { isUtf8, RoundTrips } from '../common/text/round-trips.js';
import { run, spawn } from './commands.js';
import { toWebStream } from './streams.js';

type PathOptions = Parameters<Session['stat']>[0];

const DESCRIPTION =
  'A sandbox with a POSIX shell. Each command starts afresh in the working directory, where relative paths start too. ' +
  'Files last from one command to the next; the directory and variables do not.';
const NAME_IT = 'Name its `encoding`, such as "latin1", or use readBinaryFile.';

function isDirectory(path: string): SandboxError {
  return new SandboxError('FILE_ERROR', `${path} is a directory. Name a file.`, { reason: 'is-directory' });
}

/** The AI SDK's sandbox session, for `experimental_sandbox`. */
export function toAiSdk(box: Sandbox): Session {
  const base = new BaseDirectory(box);
  const resolve = async ({ path, abortSignal }: PathOptions): Promise<string> => {
    abortSignal?.throwIfAborted();
    return base.resolve(path);
  };
  const [notices, order, texts] = [new Notices(box), new Order(), new RoundTrips(box, 'as-they-are')];
  const at = <T>(options: PathOptions, task: (path: string) => Promise<T>): Promise<T> =>
    order.inTurn(async () => task(await resolve(options)));
  const readText = async (path: string, encoding: string): Promise<string> =>
    isUtf8(encoding) ? texts.read(path, NAME_IT) : (await box.readFile(path)).toString(encoding as BufferEncoding);

  return {
    description: DESCRIPTION,
    run: (options) => order.afterFileCalls().then(() => run(box, notices, options)),
    // Its overloads tie `stdin` in the result to `stdin` in the options, as `spawn` does.
    spawn: ((options) => order.afterFileCalls().then(() => spawn(box, options))) as Session['spawn'],

    readFile: (options) =>
      at(options, async (path) => {
        const stat = await unlessMissing(statTarget(box, path));
        if (stat?.type === 'directory') throw isDirectory(path);
        return stat && toWebStream(addAbortSignal(options.abortSignal ?? NEVER, box.files.createReadStream(path)));
      }),
    readBinaryFile: (options) => at(options, (path) => unlessMissing(box.readFile(path))),
    async readTextFile({ encoding = 'utf-8', startLine, endLine, ...options }) {
      const text = await at(options, (path) => unlessMissing(readText(path, encoding)));
      if (text === null || (startLine === undefined && endLine === undefined)) return text;
      const lines = text.split('\n');
      return lines.slice(Math.max(startLine ?? 1, 1) - 1, endLine).join('\n');
    },

    // It keeps no later call waiting, since one of those may be what feeds the stream.
    async writeFile({ content, ...options }) {
      const path = await at(options, async (resolved) => resolved);
      await pipeline(content, box.files.createWriteStream(path), { signal: options.abortSignal });
    },
    writeBinaryFile: ({ content, ...options }) => at(options, (path) => box.writeFile(path, content)),
    writeTextFile: ({ content, encoding = 'utf-8', ...options }) =>
      at(options, (path) =>
        isUtf8(encoding)
          ? texts.write(path, content)
          : box.writeFile(path, Buffer.from(content, encoding as BufferEncoding)),
      ),

    async stat(options) {
      const stat = await at(options, (path) => unlessMissing(statTarget(box, path)));
      return stat && { type: stat.type === 'symlink' ? 'other' : stat.type, size: stat.size };
    },
    async listDirectory(options) {
      const entries = await at(options, (path) => unlessMissing(box.files.list(path, { depth: 1 })));
      return entries?.map(({ path, type }) => ({ name: path, type })) ?? null;
    },
    deleteFile: (options) =>
      at(options, async (path) => {
        if ((await unlessMissing(box.files.stat(path)))?.type === 'directory') throw isDirectory(path);
        return (await unlessMissing(box.files.remove(path))) !== null;
      }),
  };
}
