// The paths that an apply has taken into the baseline. A branch needs them too, though they are no longer changes.
import { MAX_FILES, nameCounter } from '../limits.js';
import { isSafePath } from '../paths.js';
import type { Remote } from './remote.js';

export async function appliedPaths(remote: Remote): Promise<string[]> {
  const paths = (await remote.stored('applied')).split('\0', MAX_FILES).filter(isSafePath);
  paths.forEach(nameCounter());
  return paths;
}

export async function addApplied(remote: Remote, paths: readonly string[]): Promise<void> {
  if (paths.length > 0)
    await remote.store('applied', [...new Set([...(await appliedPaths(remote)), ...paths])].join('\0'));
}
