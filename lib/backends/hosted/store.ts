import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { SandboxError } from '../../contract/errors.js';
import type { StoreContext, TrashItem, TrashRequest } from '../../contract/store.js';
import { FileStore } from '../../state/file-store.js';
import { randomId, readDocument, removeFile, writeDocument } from '../../state/files.js';
import type { Storage } from './provider.js';

const DEED = 'hosted.json';

/** In a key's data folder, which has no files here. It goes to the trash and back with that folder. */
export interface Deed extends Storage {
  /** The install and profile that made the storage. A copy of the state directory must not delete it. */
  scope: string;
  isBare?: boolean;
}

export const newDeed = (scope: string): Deed => ({ name: `sandkeeper-${randomBytes(12).toString('hex')}`, scope });

export async function readDeed(folder: string): Promise<Deed | undefined> {
  const path = join(folder, DEED);
  const deed = await readDocument(path);
  if (deed === 'missing') return undefined;
  const { name, scope, volumeId, isBare } = typeof deed === 'object' ? deed : ({} as Record<string, unknown>);
  if (typeof name === 'string' && /^sandkeeper-[0-9a-f]{24}$/.test(name) && typeof scope === 'string')
    return { name, scope, volumeId: typeof volumeId === 'string' ? volumeId : undefined, isBare: isBare === true };
  throw new SandboxError(
    'FILE_ERROR',
    `${path} says where a sandbox's files are, and is damaged or of a newer sandkeeper. Restore it from a backup, or upgrade.`,
  );
}

export function writeDeed(folder: string, deed: Deed | undefined): Promise<void> {
  const path = join(folder, DEED);
  return deed ? writeDocument(path, `${path}.${randomId()}`, deed) : removeFile(path);
}

/** The state directory, with each key's files at the service. */
export class HostedStore extends FileStore {
  readonly isOpaque = true;

  constructor(context: StoreContext, erase: (storage: Storage, signal: AbortSignal) => Promise<void>) {
    super(context, async (folder, signal) => {
      const deed = await readDeed(folder);
      if (deed?.scope === this.identity().scope) await erase(deed, signal);
    });
  }

  override async trashData(id: string, signal: AbortSignal, trashing: TrashRequest): Promise<boolean> {
    const { data } = await this.read(id, signal, 'quick');
    const noteBareness = async (folder: string): Promise<void> => {
      const deed = await readDeed(folder);
      if (deed && trashing.bare) await writeDeed(folder, { ...deed, isBare: true });
    };
    // It only decides which entry a restore prefers, and a reset must work on a full disk.
    if (data) await noteBareness(data.source).catch(() => {});
    return super.trashData(id, signal, trashing);
  }

  override async listTrash(): Promise<TrashItem[]> {
    const items = await super.listTrash();
    for (const item of items)
      item.bare ||= !item.mark?.hasWork && (await readDeed(item.location).catch(() => undefined))?.isBare === true;
    return items;
  }
}
