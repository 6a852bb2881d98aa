import type { Files } from '../../contract/files.js';
import { MAX_FILE_BYTES } from '../../link/files/limits.js';
import { fileTooLarge } from '../../link/files/whole.js';
import { bytes, sandboxPath } from '../../options/call.js';
import { listOptions, readFileOptions, removeOptions, userOptions, writeOptions } from '../../options/files.js';
import { inSandbox, type Reach } from '../key/reach.js';
import { download, upload } from './copies.js';
import { placeOf } from './place.js';
import { createReadStream, createWriteStream } from './streams.js';

export function filesOf(reach: Reach): Files {
  return {
    async stat(path, options) {
      const place = placeOf(reach, path, userOptions(options, 'options'));
      return inSandbox(reach, ({ link }, signal) => link.files.stat(place, signal));
    },
    async list(path, options) {
      const { depth = 1, ...who } = listOptions(options, 'options');
      const place = placeOf(reach, path, who);
      return inSandbox(reach, ({ link }, signal) => link.files.list(place, depth, signal));
    },
    async mkdir(path, options) {
      const place = placeOf(reach, path, userOptions(options, 'options'));
      return inSandbox(reach, ({ link }, signal) => link.files.mkdir(place, signal));
    },
    async move(from, to, options) {
      const [place, target] = [placeOf(reach, from, userOptions(options, 'options'), 'from'), sandboxPath(to, 'to')];
      return inSandbox(reach, ({ link }, signal) => link.files.move(place, target, signal));
    },
    async remove(path, options) {
      const { recursive = false, ...who } = removeOptions(options, 'options');
      const place = placeOf(reach, path, who);
      return inSandbox(reach, ({ link }, signal) => link.files.remove(place, recursive, signal));
    },
    upload: (hostPath, path, options) => upload(reach, hostPath, path, options),
    download: (path, hostPath, options) => download(reach, path, hostPath, options),
    createReadStream: (path, options) => createReadStream(reach, path, options),
    createWriteStream: (path, options) => createWriteStream(reach, path, options),
  };
}

export async function writeWholeFile(
  reach: Reach,
  path: string,
  data: string | Uint8Array,
  options?: unknown,
): Promise<void> {
  const { mode, ...who } = writeOptions(options, 'options');
  const place = placeOf(reach, path, who);
  if (data?.length > MAX_FILE_BYTES) throw fileTooLarge(path);
  const content = bytes(data, 'data');
  if (content.length > MAX_FILE_BYTES) throw fileTooLarge(path);
  const transfer = { path, bytes: content.length };
  await inSandbox(reach, ({ link }, signal) => link.files.writeFile(place, content, signal, mode), transfer);
}

export async function readWholeFile(reach: Reach, path: string, options?: unknown): Promise<Buffer> {
  const place = placeOf(reach, path, readFileOptions(options));
  return inSandbox(reach, ({ link }, signal, onProgress) => link.files.readFile(place, signal, onProgress), {
    path,
  });
}
