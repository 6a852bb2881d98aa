import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MODE } from '../../link/project.js';
import { isSame, type Version } from '../change.js';
import type { Scratch } from '../git/scratch.js';
import { MAX_CHANGED_BYTES } from '../limits.js';

export const CONFLICT = Symbol('conflict');

type Side = Version | undefined;

/** Undefined if the lines clash, or the files are binary. */
async function mergeData(scratch: Scratch, base: Buffer, ours: Buffer, theirs: Buffer): Promise<Buffer | undefined> {
  if (ours.equals(theirs) || base.equals(theirs)) return ours;
  if (base.equals(ours)) return theirs;
  const folder = scratch.folder();
  const paths = Object.entries({ ours, base, theirs }).map(([name, data]) => {
    writeFileSync(join(folder, name), data);
    return join(folder, name);
  });
  const options = { allows: 'any', maxBytes: 2 * MAX_CHANGED_BYTES } as const;
  const { exitCode, stdout } = await scratch.git().run(['merge-file', '--quiet', '--stdout', ...paths], options);
  return exitCode === 0 ? stdout : undefined;
}

/** The three-way merge of one file. */
export async function mergeVersions(
  scratch: Scratch,
  base: Side,
  ours: Side,
  theirs: Side,
): Promise<Side | typeof CONFLICT> {
  if (isSame(ours, theirs) || isSame(base, theirs)) return ours;
  if (isSame(base, ours)) return theirs;
  if (!base || !ours || !theirs || [base, ours, theirs].some(({ mode }) => mode === MODE.link)) return CONFLICT;
  const data = await mergeData(scratch, base.data, ours.data, theirs.data);
  return data ? { mode: ours.mode === base.mode ? theirs.mode : ours.mode, data } : CONFLICT;
}
