import { SandboxError } from '../../contract/errors.js';
import type { Note, Notes } from '../../contract/notes.js';
import type { StoreNotes } from '../../contract/store.js';
import { callback, satisfying } from '../../options/schema.js';
import { anyName } from '../../options/supervisor.js';
import { digest } from '../../policy/identity.js';
import { keepingAlive } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';

/** Kubernetes gives an object's annotations twice this. */
const MAX_BYTES = 128 * 1024;

const noteText = satisfying(
  'a string of up to 128 KiB',
  (value): value is string => typeof value === 'string' && Buffer.byteLength(value) <= MAX_BYTES,
);

/** No key has such an id, so the store's locks serve notes too. */
const idOf = (name: string): string => digest(32, 'note', anyName(name, 'name'));

export function notesOf(context: Context, beginUse: () => void): Notes {
  const using = async <T>(task: (notes: StoreNotes, signal: AbortSignal) => Promise<T>): Promise<T> => {
    beginUse();
    const { notes } = context.store;
    if (notes) return keepingAlive(task(notes, context.signal));
    throw new SandboxError(
      'UNSUPPORTED',
      `The store of the ${context.backend.name} backend keeps no notes. Use docker(), podman() or kubernetes().`,
    );
  };
  const textOf = (name: string, note: Note | 'newer' | undefined): string | undefined => {
    if (note !== 'newer') return note?.text;
    throw new SandboxError('SPEC_CONFLICT', `A newer sandkeeper wrote the note ${JSON.stringify(name)}. Upgrade.`);
  };
  return {
    get: (name) => using(async (notes, signal) => textOf(name, await notes.read(idOf(name), signal))),
    list: (prefix = '') =>
      using(async (notes, signal) => {
        noteText(prefix, 'prefix');
        const found = (await notes.readAll(signal)).filter(({ name }) => name.startsWith(prefix));
        return found.sort((a, b) => (a.name < b.name ? -1 : 1));
      }),
    update: (name, change) =>
      using(async (notes, signal) => {
        const id = idOf(name);
        callback()(change, 'change');
        const unlock = await lockKey(context.store, id, DATA_LOCK_MS, signal);
        try {
          const before = textOf(name, await notes.read(id, signal));
          const after = await change(before);
          if (after === before) return;
          if (after === undefined) await notes.delete(id, signal);
          else await notes.write(id, { name, text: noteText(after, 'A note') }, signal);
        } finally {
          await unlock();
        }
      }),
  };
}
