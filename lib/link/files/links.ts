import { lstatSync, readlinkSync, unlinkSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import type { OutsideLink } from '../../contract/files.js';
import { type Copy, pacer } from './copy.js';
import { fromBytes, raw, toBytes } from './entry.js';
import type { Folders } from './host-draft.js';
import { MAX_LINKS_LEFT_OUT, MAX_LISTING_BYTES } from './limits.js';

/** The names that one link and those it leads through may hold. It ends a loop. */
const MAX_STEPS = 1000;

export const parentOf = (path: string): string => path.slice(0, path.lastIndexOf('/'));

/**
 * Whether a link of the draft leads to a place inside the copy, both now and after any later download into it.
 * That may replace a link or make a missing name one, but never replaces a folder. So `..` counts only from a folder.
 */
function leadsInside(link: string, folders: Folders, targetAt: (path: string) => string | undefined): boolean {
  let steps = 0;
  const follow = (from: string, target: string): string | undefined => {
    if (target.startsWith('/')) return undefined;
    let at: string | undefined = from;
    let isFixed = true;
    for (const name of target.split('/').filter((part) => part !== '' && part !== '.')) {
      if (++steps > MAX_STEPS || (name === '..' && (!isFixed || at === ''))) return undefined;
      at = name === '..' ? parentOf(at) : `${at}/${name}`;
      if (name === '..' || folders.has(at)) continue;
      isFixed = false;
      const next = targetAt(at);
      if (next !== undefined) at = follow(parentOf(at), next);
      if (at === undefined) return undefined;
    }
    return at;
  };
  try {
    return follow(parentOf(link), targetAt(link) ?? '/') !== undefined;
  } catch {
    // A part of its way on the host may not be looked at.
    return false;
  }
}

/** Removes from an unpacked draft the links that could lead out of the copy. `withLinks` are the folders that hold any. */
export async function dropOutsideLinks(
  { hostPath, attempt, signal }: Copy,
  draft: string,
  folders: Folders,
  withLinks: ReadonlySet<string>,
): Promise<OutsideLink[]> {
  const pace = pacer();
  /** As it will be once the draft has been merged into what the host has. */
  const targetAt = (path: string): string | undefined => {
    for (const root of [draft, toBytes(hostPath)]) {
      const there = lstatSync(raw(root + path), { throwIfNoEntry: false });
      if (there) return there.isSymbolicLink() ? readlinkSync(raw(root + path), 'latin1') : undefined;
    }
    return undefined;
  };

  const outside: OutsideLink[] = [];
  let bytes = 0;
  for (const folder of withLinks) {
    for (const name of await readdir(raw(draft + folder), 'latin1')) {
      await pace();
      signal.throwIfAborted();
      const path = `${folder}/${name}`;
      const target = targetAt(path);
      if (target === undefined || leadsInside(path, folders, targetAt)) continue;
      bytes += path.length + target.length;
      if (outside.push({ path, target }) > MAX_LINKS_LEFT_OUT || bytes > MAX_LISTING_BYTES)
        throw attempt.tooLarge(
          `over ${MAX_LINKS_LEFT_OUT} links that lead out of it, or ${MAX_LISTING_BYTES / 2 ** 20} MiB of their paths`,
        );
    }
  }
  // Only now, since one link may lead out through another.
  for (const { path } of outside) {
    await pace();
    unlinkSync(raw(draft + path));
  }
  return outside
    .map(({ path, target }) => ({ path: fromBytes(path.slice(1)), target: fromBytes(target) }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}
