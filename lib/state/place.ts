// Tells a state directory that was moved, whose containers are still its own, from a copy, which is another install.
import { readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import { throwIfShortage } from '../host/shortage.js';
import { digest } from '../policy/identity.js';
import { decodeDocument, encodeDocument, isUnreadable, randomId } from './files.js';

const NOTE = 'place.json';

interface Place {
  /** What sets the directory apart from its copies, for good: at first, its path. */
  name: string;
  /** Where it was last opened. */
  path: string;
  inode: string;
}

/** A rename keeps all three. The time tells a new folder from a deleted one whose number it has been given. */
function inodeOf(home: string): string | undefined {
  const stats = statSync(join(home, 'profiles'), { bigint: true, throwIfNoEntry: false });
  return stats && [stats.dev, stats.ino, stats.birthtimeNs].join(':');
}

function readPlace(home: string): Place | 'newer' | undefined {
  try {
    const note = decodeDocument(readFileSync(join(home, NOTE), 'utf8'));
    if (typeof note !== 'object') return note === 'newer' ? note : undefined;
    const { name, path, inode } = note;
    const isSound = typeof name === 'string' && typeof path === 'string' && typeof inode === 'string';
    return isSound ? { name, path, inode } : undefined;
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || isUnreadable(error)) return undefined;
    throw error;
  }
}

/** A copy at the old path, such as a backup that was put back, has taken over there. */
function hasSuccessor(last: Place): boolean {
  const there = readPlace(last.path);
  return typeof there === 'object' && there.name === last.name && inodeOf(last.path) !== last.inode;
}

/** Where it can't be written, the same name is worked out each time. */
function writePlace(home: string, place: Place): void {
  const draft = join(home, `${NOTE}.${randomId()}`);
  try {
    writeFileSync(draft, encodeDocument(place), { mode: 0o600, flush: true });
    renameSync(draft, join(home, NOTE));
  } catch (error) {
    throwIfShortage(error);
    if (statSync(draft, { throwIfNoEntry: false })) rmSync(draft);
  }
}

/** The lasting name of the directory whose real path is `home`. Processes that race here all come to the same. */
export function claimPlace(home: string): string {
  const [last, inode] = [readPlace(home), inodeOf(home)];
  if (last === 'newer' || inode === undefined) return home;
  const isSame = last && (last.path === home || (last.inode === inode && !hasSuccessor(last)));
  // A copy can't go by its path, which the original may have had first.
  const name = !last ? home : isSame ? last.name : digest(24, last.name, home, inode);
  if (last?.path !== home || last.inode !== inode) writePlace(home, { name, path: home, inode });
  return name;
}
