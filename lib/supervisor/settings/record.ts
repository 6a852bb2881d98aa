import type { Retention } from '../../contract/spec.js';
import type { Entry, KeyRecord } from '../../contract/store.js';
import { invalid } from '../../options/schema.js';
import { hashSettings } from '../../policy/fingerprint.js';
import { recordOf } from '../../policy/retention.js';
import type { Context } from '../shared/context.js';
import type { Memory } from '../shared/held.js';
import type { Acquisition } from './acquisition.js';
import { ALL_UNKNOWN, RULES_UNKNOWN } from './unrecorded.js';
import type { Access } from './want.js';

/** In place of a retention that an older release did not store. */
const KEEP_ALL: Partial<Retention> = { removeMs: Infinity, dataMs: Infinity, trashMs: Infinity };

type Caller = Pick<Acquisition, 'context' | 'known'> & { want: Access };

function retentionToStore({ context, want, known }: Caller, before: Memory | undefined): Memory['retention'] {
  const said = context.settings.retention;
  if (want.startFrom === 'options' || want.startFrom === 'defaults' || (!before && !known)) return said;
  if (before?.retention) return { ...before.retention, ...said };
  return Object.keys(said).length > 0 ? { ...KEEP_ALL, ...said } : undefined;
}

/** What the key remembers once this caller has its container. One that takes it as it is changes nothing. */
export function memoryAfter(caller: Caller, before: Memory | undefined): Memory {
  const { want, known } = caller;
  if (want.settings === 'as-they-are') return { remembered: known, retention: before?.retention };
  return { remembered: want.config.remembered, retention: retentionToStore(caller, before) };
}

/** On the books before the container exists, so that a crash at any later point leaves nothing unaccounted for. */
export async function register(
  acquisition: Acquisition,
  entry: Entry,
  fields: Pick<KeyRecord, 'image' | 'expectsContainer' | 'outdated'>,
): Promise<Memory> {
  const { context, key } = acquisition;
  const { store, signal } = context;
  const memory = memoryAfter(acquisition, recordOf(entry));
  await Promise.all([
    store.hold(entry.id, signal),
    store.write(entry.id, { key, ...fields, ...memory, idleMs: 0 }, signal),
  ]);
  return memory;
}

function missingBackendSettings(
  { store, backend }: Context,
  remembered: Record<string, string>,
  makesData: boolean,
): string[] {
  const { settings, dataSettings = {} } = backend;
  const own = hashSettings(store.identity().salt, { ...settings, ...dataSettings });
  return Object.keys(remembered).filter((name) => !(name in own) && (makesData || !(name in dataSettings)));
}

/** A new container must not be laxer than the last for want of a setting that the caller can't know. */
export function refuseToGuess({ context, key, want }: Acquisition, entry: Entry): void {
  const { unknown, backend } = want.config.heritage;
  const name = JSON.stringify(key);
  const forget = 'or start from the defaults with --forget.';
  if (unknown.includes(ALL_UNKNOWN)) {
    throw invalid(
      `An older sandkeeper left the key ${name} with no stored settings, and no container or snapshot shows them. Give its settings to \`sandkeeper run\`, such as --image and --no-network, ${forget}`,
    );
  }
  const values = unknown.filter((setting) => setting !== 'network' && setting !== RULES_UNKNOWN);
  if (values.length > 0) {
    throw invalid(
      `An older sandkeeper gave the key ${name} settings that it did not store (${values.join(', ')}). Give them to \`sandkeeper run\`, ${forget}`,
    );
  }
  const ofBackend = missingBackendSettings(context, backend, want.config.spec.workspace === 'disk' && !entry.data);
  if (ofBackend.length > 0) {
    throw invalid(
      `The key ${name} needs settings of its backend (${ofBackend.join(', ')}), which may hold secrets and so are not stored. Give them to \`sandkeeper run\` under "backend" in --config, ${forget}`,
    );
  }
}
