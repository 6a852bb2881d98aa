import type { Diagnosis } from '../../contract/backend.js';
import { counted } from '../../policy/describe.js';
import { isImpostor, LABEL, readable } from '../../policy/identity.js';
import { listProfiles } from '../../state/install.js';
import type { Context } from '../shared/context.js';

const MOST_NAMED = 20;

/**
 * Looks for another install's containers that were made for this profile's data. A move to another disk leaves such,
 * since it is a copy. Nothing here can tell whether the original lives on, so they are only named.
 */
export async function checkStrays({ backend, store, settings, signal }: Context): Promise<Diagnosis[]> {
  if (!listProfiles(settings.stateDir).includes(settings.profile)) return [];
  const ofProfile = { [LABEL.managed]: '1', [LABEL.profile]: readable(settings.profile) };
  const names: string[] = [];
  for (const container of await backend.list(ofProfile, signal)) {
    const { [LABEL.scope]: scope, [LABEL.id]: id = '', [LABEL.data]: token } = container.labels;
    if (!token || scope === store.identity().scope || !/^[0-9a-f]{32}$/.test(id) || isImpostor(container)) continue;
    if ((await store.read(id, signal, 'quick')).data?.token === token) names.push(container.name);
  }
  if (names.length === 0) return [];
  const named = names.slice(0, MOST_NAMED).join(' ') + (names.length > MOST_NAMED ? ' and more' : '');
  const detail = `This state directory was copied or moved from one that has ${counted(names.length, 'container')}: ${named}.`;
  const fix = 'If that directory is gone, nothing else will remove them: use `docker rm -f` or `podman rm -f`.';
  return [{ check: 'containers', status: 'warning', detail, fix }];
}
