import type { FileChange, Files, FileWatch } from '../../contract/files.js';
import { MAX_FILE_BYTES } from '../../link/files/limits.js';
import { fileTooLarge } from '../../link/files/whole.js';
import { bytes, sandboxPath } from '../../options/call.js';
import {
  listOptions,
  readFileOptions,
  statOptions,
  treeOptions,
  userOptions,
  writeOptions,
} from '../../options/files.js';
import { callback } from '../../options/schema.js';
import { inSandbox, type Reach } from '../key/reach.js';
import type { Task } from '../key/worker.js';
import { download, upload } from './copies.js';
import { placeOf } from './place.js';
import { createReadStream, createWriteStream } from './streams.js';

export function filesOf(reach: Reach): Files {
  return {
    async stat(path, options) {
      const { details, ...who } = statOptions(options, 'options');
      const place = placeOf(reach, path, who);
      return inSandbox(reach, ({ link }, signal) => link.files.stat(place, signal, details));
    },
    async list(path, options) {
      const { depth = 1, details, ...who } = listOptions(options, 'options');
      const place = placeOf(reach, path, who);
      return inSandbox(reach, ({ link }, signal) => link.files.list(place, depth, signal, details));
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
      const { recursive = false, ...who } = treeOptions(options, 'options');
      const place = placeOf(reach, path, who);
      return inSandbox(reach, ({ link }, signal) => link.files.remove(place, recursive, signal));
    },
    async watch(path, onChange, options) {
      const { recursive = false, ...who } = treeOptions(options, 'options');
      const [place, listener] = [placeOf(reach, path, who), callback<FileChange>()(onChange, 'onChange')];
      const watch: Task<FileWatch> = ({ link }, signal) => link.files.watch(place, recursive, listener, signal);
      // The access creates a container or throws, so the task always runs.
      return (await reach.worker().open(reach.access, watch)) as FileWatch;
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
