// Every path under lib/project is a byte string, as in link/files/entry.ts, and is relative to the project.
import type { ChangedFile, ProjectReport } from '../contract/project.js';
import { fromBytes } from '../link/files/entry.js';
import { type Item, MODE, type Side } from '../link/project.js';

/** A file, or a link whose data is its target. */
export interface Version {
  mode: number;
  data: Buffer;
}

export interface Change {
  path: string;
  before: Version | undefined;
  after: Version | undefined;
  /** The path of `before`, if that is another. */
  from?: string;
}

/** Why each of some paths stays in the sandbox. */
export type LeftOut = Map<string, string>;

export interface Found {
  changes: Change[];
  leftOut: LeftOut;
}

export const isVersionMode = (mode: number): boolean =>
  mode === MODE.plain || mode === MODE.program || mode === MODE.link;

export const isSame = (one: Version | undefined, other: Version | undefined): boolean =>
  one && other ? one.mode === other.mode && one.data.equals(other.data) : one === other;

export const itemOf = (path: string, side: Side, version: Version | undefined): Item => ({
  ...{ path, side },
  ...(version && { mode: version.mode, size: version.data.length, contents: [version.data] }),
});

/** What each path holds after the changes. Those that go come first, since a file may take a folder's place. */
export function outcomeOf(changes: readonly Change[]): [path: string, version: Version | undefined][] {
  const gone = changes.flatMap(({ path, after, from }) => from ?? (after ? [] : path));
  const kept = changes.filter(({ after }) => after);
  return [
    ...gone.map((path): [string, undefined] => [path, undefined]),
    ...kept.map(({ path, after }): [string, Version | undefined] => [path, after]),
  ];
}

/** In git's order, which is that of the bytes. */
const byPath = (one: { path: string }, other: { path: string }): number =>
  Buffer.compare(Buffer.from(one.path), Buffer.from(other.path));

export function fileOf({
  path,
  from,
  before,
  after,
}: {
  path: string;
  from?: string;
  before: unknown;
  after: unknown;
}): ChangedFile {
  if (from !== undefined) return { path: fromBytes(path), status: 'renamed', from: fromBytes(from) };
  return { path: fromBytes(path), status: before ? (after ? 'modified' : 'deleted') : 'added' };
}

export function reportOf(files: readonly ChangedFile[], leftOut: LeftOut = new Map()): ProjectReport {
  const reasons = [...leftOut].map(([path, reason]) => ({ path: fromBytes(path), reason })).sort(byPath);
  return { files: files.toSorted(byPath), ...(reasons.length > 0 && { leftOut: reasons }) };
}
