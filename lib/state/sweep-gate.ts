import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import { lazyImport } from '../host/lazy-import.js';
import { addingSignalListeners } from '../host/signals.js';
import { ageOf, stamp } from '../util/stamp.js';
import { isDiskFull, readDocument, writeDocument } from './files.js';

const STALE_LOCK_MS = 60_000;
/** A timer set for the interval fires a little short of it by the stamp, which is taken later. */
const SLACK = 0.9;

// Importing it installs signal listeners, which importing sandkeeper must not.
const loadLockfile = lazyImport('proper-lockfile', () => addingSignalListeners(() => import('proper-lockfile')));

/** Lets one process sweep in each interval. Taking over a stale lock is not exclusive, so a sweep must be safe twice. */
export async function sweepIfDue(
  root: string,
  draft: () => Promise<string>,
  intervalMs: number,
  sweep: () => Promise<void>,
): Promise<void> {
  const path = join(root, 'sweep.json');
  const isDue = async (): Promise<boolean> => {
    const last = await readDocument(path);
    const age = typeof last === 'object' ? ageOf(last.at) : undefined;
    return last !== 'newer' && (age === undefined || age >= intervalMs * SLACK);
  };
  if (!(await isDue())) return;

  const { default: lockfile } = await loadLockfile();
  let release = async (): Promise<void> => {};
  try {
    // By default, a lock that was lost while a laptop slept would crash the process.
    release = await lockfile.lock(path, { realpath: false, stale: STALE_LOCK_MS, onCompromised: () => {} });
  } catch (error) {
    if (codeOf(error) === 'ELOCKED' || codeOf(error) === 'ENOENT') return;
    // A full disk has no room for the lock, and is when emptying the trash matters most.
    if (!isDiskFull(error)) throw error;
  }
  try {
    if (!(await isDue())) return;
    const at = stamp();
    await sweep();
    await writeDocument(path, await draft(), { at });
  } finally {
    await release().catch(() => {});
  }
}
