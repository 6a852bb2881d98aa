import { messageOf } from '../../contract/errors.js';
import type { ReapReport } from '../../contract/results.js';
import type { Scrub, TrashItem } from '../../contract/store.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { keyId, LABEL } from '../../policy/identity.js';
import type { Context } from '../shared/context.js';

export function scrubWith({ backend, store, containers, signal, settings }: Context, image: string | undefined): Scrub {
  return async (path) => {
    const agentFolder = await containers.doors?.forHelpers();
    const withImage = async (name: string): Promise<void> =>
      backend.scrub?.(path, name, signal, { [LABEL.scope]: store.identity().scope }, agentFolder);
    // The image that wrote the files may be gone by now.
    const withOurImage = (): Promise<void> => withImage(settings.sandbox.image ?? DEFAULT_SPEC.image);
    await (image ? withImage(image).catch(withOurImage) : withOurImage());
  };
}

/** Takes no lock and writes nothing, so it works on a full disk. */
export function deleteTrashItem(context: Context, item: TrashItem): Promise<void> {
  return context.store.deleteTrash(item, scrubWith(context, item.image), context.signal);
}

/** Deletes one key's trash, or the profile's, whatever its age. */
export async function emptyTrash(context: Context, onlyKey: string | undefined): Promise<ReapReport> {
  const report: ReapReport = { actions: [], errors: [] };
  const items = await context.store.listTrash(context.signal);
  for (const item of items.filter(({ id }) => onlyKey === undefined || id === keyId(onlyKey))) {
    const key = onlyKey ?? item.key ?? item.id;
    try {
      if (item.ageMs === undefined) throw new Error('A newer sandkeeper may have stored it, so it is left untouched.');
      await deleteTrashItem(context, item);
      report.actions.push({ key, action: 'delete-trash', reason: 'emptyTrash() was called' });
    } catch (error) {
      report.errors.push({ key, reason: messageOf(error) });
    }
  }
  return report;
}
