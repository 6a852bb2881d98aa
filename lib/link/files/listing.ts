import type { FileEntry, FileStat } from '../../contract/files.js';
import { type Entry, EntryReader, fromBytes, staysInside, typeOf } from './entry.js';
import type { Attempt } from './failures.js';
import { MAX_LISTED, MAX_LISTING_BYTES } from './limits.js';

export function statOf({ mode, size, mtimeMs }: Omit<Entry, 'path' | 'link'>): FileStat {
  return { type: typeOf(mode), size, mode: mode & 0o7777, mtimeMs };
}

/** From the owner, the group, and a link's target and the mode of what it leads to, with NULs between them. */
export function detailsIn(text: string): Pick<FileStat, 'owner' | 'group' | 'link'> {
  const [owner, group, target, mode] = text.split('\0');
  if (group === undefined) return {};
  return { owner, group, ...(target !== undefined && { link: { target, type: mode ? typeOf(Number(mode)) : null } }) };
}

export async function listing(chunks: AsyncIterator<Buffer, void>, attempt: Attempt): Promise<FileEntry[]> {
  const [reader, entries] = [new EntryReader(chunks, attempt), [] as FileEntry[]];
  let bytes = 0;
  for (let entry = await reader.next(); entry; entry = await reader.next()) {
    if (!staysInside(entry.path)) throw attempt.malformed('a name outside the folder');
    bytes += entry.path.length + entry.link.length;
    if (entries.length === MAX_LISTED || bytes > MAX_LISTING_BYTES) {
      const limits = `over ${MAX_LISTED} entries, or ${MAX_LISTING_BYTES / 2 ** 20} MiB of their paths`;
      throw attempt.tooLarge(limits, 'List it with less depth, or a folder at a time');
    }
    entries.push({ path: fromBytes(entry.path.slice(1)), ...statOf(entry), ...detailsIn(fromBytes(entry.link)) });
  }
  return entries.sort((a, b) => (a.path < b.path ? -1 : 1));
}
