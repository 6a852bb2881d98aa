// E2B's snapshots outlive their sandbox, so each is a fork under a key of its own, which never gets a container.
import { HttpError } from '../http/failure.js';
import { create, draftLike } from './create.js';
import { type Draft, type Entry, keyOf, secretsOf } from './entry.js';
import type { Fleet } from './fleet.js';
import { kill } from './lifecycle.js';
import type { Tenant } from './tenant.js';

const KEPT = 'e2b';

export const withTag = (name: string): string => (name.includes(':') ? name : `${name}:default`);

export const snapshotIdOf = ({ id, snapshot }: Entry): string => withTag(snapshot?.name ?? id);

/** Newest first. */
export async function listSnapshots({ ledger }: Fleet): Promise<Entry[]> {
  return (await ledger.readAll()).filter(({ state }) => state === 'kept').sort((a, b) => b.startedAt - a.startedAt);
}

const named = async (fleet: Fleet, name: string): Promise<Entry[]> =>
  (await listSnapshots(fleet)).filter((entry) => snapshotIdOf(entry) === withTag(name));

async function drop(fleet: Fleet, entries: Entry[]): Promise<boolean> {
  const dropped = await Promise.all(entries.map(({ id }) => kill(fleet, id, ({ state }) => state === 'kept')));
  return dropped.includes(true);
}

export const deleteSnapshot = async (fleet: Fleet, name: string): Promise<boolean> =>
  drop(fleet, await named(fleet, name));

/** A name that is used again moves to the new snapshot. */
export async function takeSnapshot(fleet: Fleet, source: Tenant, name: string | undefined): Promise<Entry> {
  if (name && fleet.templates.has(name.replace(/:default$/, '')))
    throw new HttpError(409, `${name} is a template of the server. Give the snapshot another name.`);
  const draft = { ...draftLike(fleet, source.entry), snapshot: { name, of: source.id } };
  const made = await create(fleet, draft, (key) => source.box.fork(key, { keepAs: KEPT }));
  if (name) await drop(fleet, (await named(fleet, name)).slice(1));
  return made;
}

/** `draft.template` names a template or a snapshot. Of a snapshot, the sandbox gets the files, the template and the variables. */
export async function createFrom(fleet: Fleet, draft: Draft): Promise<Entry> {
  const { templates, keys, supervisor } = fleet;
  if (templates.has(draft.template)) return create(fleet, draft);
  const [source] = await named(fleet, draft.template);
  if (!source) {
    throw new HttpError(
      404,
      `There is no template or snapshot ${draft.template}. The server has the templates ${templates.names.join(', ')}; add others under "templates" in its --config.`,
    );
  }
  const variables = { ...secretsOf(source, keys).variables, ...draft.secrets.variables };
  const fill = (key: string): Promise<unknown> => supervisor.sandbox(keyOf(source.id)).fork(key, { from: KEPT });
  return create(fleet, { ...draft, template: source.template, secrets: { ...draft.secrets, variables } }, fill);
}
