import { posix } from 'node:path';
import type { FileStat } from '../../index.js';
import type { Caller } from './caller.js';

const TYPES = {
  file: 'FILE_TYPE_FILE',
  directory: 'FILE_TYPE_DIRECTORY',
  symlink: 'FILE_TYPE_SYMLINK',
  other: undefined,
};
const LETTERS = { file: '-', directory: 'd', symlink: 'L', other: '?' };
/** A timestamp of protobuf ends with the year 9999, and a sandbox can give a file any time. */
const LATEST_MS = 253_402_300_799_000;

/** As with E2B, a link has the type of what it leads to. */
export function entryInfo(path: string, { type, size, mode, mtimeMs, owner, group, link }: FileStat): object {
  const bits = [...'rwxrwxrwx'].map((letter, index) => (mode & (0o400 >> index) ? letter : '-'));
  return {
    ...{ name: posix.basename(path), path, owner, group },
    type: TYPES[link?.type ?? type],
    size: String(size),
    mode: mode & 0o777,
    permissions: LETTERS[type] + bits.join(''),
    modifiedTime: new Date(Math.min(Math.max(mtimeMs, 0), LATEST_MS)).toISOString(),
    symlinkTarget: link && posix.resolve(posix.dirname(path), link.target),
  };
}

export async function describe({ tenant, as }: Caller, path: string): Promise<object> {
  return entryInfo(path, await tenant.box.files.stat(path, { ...as, details: true }));
}
