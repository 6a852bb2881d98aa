import type { Container } from '../../contract/backend.js';
import type { Entry } from '../../contract/store.js';
import { changedSettings, HOST_FACTS } from '../../policy/fingerprint.js';
import { containerName, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { labelledFor } from '../../policy/spares.js';
import type { Acquisition } from '../settings/acquisition.js';
import type { LinkUser } from '../shared/link.js';
import type { Spare } from '../shared/shelf.js';

/** Takes a spare off the shelf, if one would be the very container that the key is about to be given. */
export async function pickSpare({ context, want, checkHost }: Acquisition, entry: Entry): Promise<Spare | undefined> {
  const { spec } = want.config;
  if (context.shelf.spares.length === 0) return undefined;
  // A running container can't be given other folders, and may be of an older image than a pull would bring.
  if (spec.workspace === 'disk' && entry.data) return undefined;
  if (spec.pull === 'always' && context.settings.sandbox.pull !== 'always') return undefined;
  const { fingerprint } = await checkHost();
  for (const spare of context.shelf.spares) {
    const changed = changedSettings(fingerprint, spare.container.labels);
    if (changed.length === 0 && context.shelf.take(spare)) return spare;
    if (changed.every((name) => HOST_FACTS.includes(name))) context.shelf.onStale(spare);
  }
  return undefined;
}

/**
 * Makes a spare the key's, under the key's lock. The binding comes first and the rename decides, so a host that dies
 * at any point leaves either a spare or a container of the key's, which is replaced if its data did not follow.
 */
export async function giveSpare(
  { context }: Acquisition,
  user: LinkUser,
  spare: Spare,
  entry: Entry,
  signal: AbortSignal,
): Promise<Container | 'conflict' | 'gone'> {
  const { backend, store, settings } = context;
  const { key } = user;
  const { creation, container, link } = spare;
  const name = containerName(
    store.identity().scope,
    key,
    lifetimeOf(container) === 'persistent' ? undefined : creation,
  );
  await store.spares?.bind?.({ key, creation, name }, context.signal);
  const labelled = labelledFor(key, container, settings.profile);
  const outcome = (await backend.spares?.rename(labelled, name, signal)) ?? 'gone';
  if (outcome === 'conflict' || outcome === 'gone') return outcome;
  if (workspaceOf(container) === 'disk') await store.spares?.giveData(spare, entry.id, context.signal);
  const given = outcome === 'renamed' ? { ...labelled, name } : labelled;
  link.assign(user, given.name);
  return given;
}
