import { LABEL, readable } from '../../policy/identity.js';
import { stateError } from '../../state/files.js';
import { isInstalled, listProfiles } from '../../state/install.js';
import type { Context } from '../shared/context.js';

function storedProfiles(stateDir: string): string[] {
  try {
    return listProfiles(stateDir);
  } catch (error) {
    throw stateError(stateDir, error);
  }
}

/** Sets nothing up, since the supervisor's own profile may be a typing error. */
export async function profilesInUse({ backend, settings: { profile }, stateDir, signal }: Context): Promise<string[]> {
  const stored = stateDir ? storedProfiles(stateDir) : [];
  if (stored.includes(profile)) return stored.sort();
  const containers = await backend.list({ [LABEL.managed]: '1' }, signal);
  const labelled = containers.flatMap(({ labels }) => labels[LABEL.profile] ?? []);
  if (!stateDir) return [...new Set([profile, ...labelled])].sort();
  // Its folder has been deleted, and its containers live on.
  return [...stored, ...(labelled.includes(readable(profile)) && isInstalled(stateDir) ? [profile] : [])].sort();
}
