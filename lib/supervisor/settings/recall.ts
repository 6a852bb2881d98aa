import type { Remembered } from '../../contract/settings.js';
import type { Entry } from '../../contract/store.js';
import type { GivenSpec } from '../../options/sandbox.js';
import { isNewerFormat, lifetimeOf } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { oldPending } from '../../state/snapshots/old-trees.js';
import { within } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import { Archive } from '../storage/archive.js';
import { shownByContainer, shownByStore } from './unrecorded.js';

const SAVE_MS = 5000;

/** Only 0.2.0 left snapshots and no settings. */
async function imageOfSnapshots(context: Context, key: string, entry: Entry): Promise<string | undefined> {
  const archive = Archive.ifAny(context, key)?.lookAt(entry);
  if (!archive?.hostFolder) return undefined;
  const pending = (await oldPending(archive.hostFolder)) ?? (await archive.album?.pending())?.snapshot;
  return (pending ?? (await archive.list()).at(-1))?.image;
}

/** What a key remembers; undefined for a new one. The engine is asked only if the record does not say. */
export async function recall(
  context: Context,
  key: string,
  entry: Entry,
  own: GivenSpec,
  signal: AbortSignal,
): Promise<Remembered | undefined> {
  const remembered = recordOf(entry)?.remembered;
  if (remembered) return remembered;
  const containers = (await context.containers.ofKey(entry.id, signal)).filter(
    (container) => !isNewerFormat(container),
  );
  const container = containers.find((it) => lifetimeOf(it) === 'persistent') ?? containers[0];
  if (container) return shownByContainer(context, container, entry, own, signal);
  if (entry.record === 'missing' && !entry.data) return undefined;
  return shownByStore(entry, await imageOfSnapshots(context, key, entry), own);
}

/** Before the removal of a container that alone shows an older key's settings. Never throws, and takes little time. */
export async function withSettingsSaved(context: Context, key: string, entry: Entry): Promise<Entry> {
  const record = recordOf(entry);
  if (!record || record.remembered) return entry;
  const recalled = recall(context, key, entry, context.settings.sandbox, context.signal).catch(() => undefined);
  const remembered = await within(SAVE_MS, recalled);
  if (!remembered) return entry;
  await context.store.write(entry.id, { ...record, remembered }, context.signal).catch(() => {});
  return { ...entry, record: { ...record, remembered } };
}
