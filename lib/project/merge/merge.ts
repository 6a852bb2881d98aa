// Merges one side's changes into the other's files. It writes nothing: an apply and a sync differ in who does.
import { SandboxError } from '../../contract/errors.js';
import type { ChangedFile } from '../../contract/project.js';
import { fromBytes } from '../../link/files/entry.js';
import { type Change, fileOf, isSame, type Version } from '../change.js';
import type { Scratch } from '../git/scratch.js';
import type { LineEnds } from '../host/line-ends.js';
import { foldersOf } from '../paths.js';
import { Turns } from '../turns.js';
import { CONFLICT, mergeVersions } from './versions.js';

const NAMES_SHOWN = 20;

/** The side that takes the changes. */
export interface Destination {
  read(path: string): Version | undefined;
  /** Where this side has renamed a file to. */
  movedTo(path: string): Promise<string | undefined>;
  /** Whether a folder of this name holds anything but the files that are to go. */
  isOccupied(path: string, going: ReadonlySet<string>): boolean;
  /** What to do about a conflict. */
  advice: string;
}

export interface Merged {
  /** Each `before` is what the destination has now. The removals come first. */
  writes: Change[];
  files: ChangedFile[];
}

/** Where the destination has the file that a change is about, and where that is to end up. */
async function locate({ path, from, before, after }: Change, into: Destination): Promise<[string, string] | undefined> {
  if (!before || !after || into.read(from ?? path)) return [from ?? path, path];
  if (from !== undefined) return into.read(path) && [path, path];
  const moved = await into.movedTo(path);
  return moved === undefined ? undefined : [moved, moved];
}

function conflictIn(paths: ReadonlySet<string>, advice: string): SandboxError {
  const files = [...paths].map(fromBytes).sort();
  const more = files.length > NAMES_SHOWN ? ` and ${files.length - NAMES_SHOWN} more` : '';
  const names = files.slice(0, NAMES_SHOWN).join(', ') + more;
  return new SandboxError(
    'CONFLICT',
    `The host and the sandbox have conflicting changes in ${names}. Nothing was changed. ${advice}`,
    { files },
  );
}

/** Throws CONFLICT, with every file that has one. */
export async function merge(
  scratch: Scratch,
  changes: readonly Change[],
  into: Destination,
  ends: LineEnds,
): Promise<Merged> {
  const [writes, conflicts] = [new Map<string, Change>(), new Set<string>()];
  const files: ChangedFile[] = [];
  const write = (path: string, after: Version | undefined): void => {
    if (writes.has(path)) conflicts.add(path);
    writes.set(path, { path, before: into.read(path), after });
  };
  const take = async (change: Change): Promise<boolean> => {
    const [from, to] = (await locate(change, into)) ?? [];
    if (from === undefined || to === undefined) return false;
    const stored = (version: Version | undefined): Version | undefined => ends.stored(change.path, version);
    const [ours, there] = [into.read(from), into.read(to)];
    const merged = await mergeVersions(scratch, stored(change.before), stored(ours), stored(change.after));
    if (merged === CONFLICT) return false;
    const isDone = isSame(stored(there), merged);
    if (from !== to && there && !isDone) return false;
    if (from !== to) write(from, undefined);
    if (!isDone) write(to, ends.written(change.path, merged, ours));
    if (from !== to || !isDone)
      files.push(fileOf({ path: to, ...(from !== to && { from }), before: ours, after: merged }));
    return true;
  };
  const turns = new Turns();
  for (const change of changes) {
    if (turns.isDue) await turns.give();
    if (!(await take(change))) conflicts.add(change.path);
  }

  const all = [...writes.values()];
  const [removals, others] = [all.filter(({ after }) => !after), all.filter(({ after }) => after)];
  const going = new Set(removals.map(({ path }) => path));
  const isFile = (path: string): boolean => (writes.has(path) ? !going.has(path) : into.read(path) !== undefined);
  for (const { path } of others) if (foldersOf(path).some(isFile) || into.isOccupied(path, going)) conflicts.add(path);
  if (conflicts.size > 0) throw conflictIn(conflicts, into.advice);
  return { writes: [...removals, ...others], files };
}
