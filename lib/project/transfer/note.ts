import { SandboxError } from '../../contract/errors.js';
import { isRecord } from '../../options/schema.js';
import { parseJson } from '../../util/json.js';
import { isObjectId } from '../git/git.js';
import type { Remote } from './remote.js';

const FORMAT = 1;

/** What hosts tell each other about a key's data. It lives with that data, so a fork or a rollback has the right one. */
export interface Note {
  /** While it is `begun`, nothing in the workspace is the user's. */
  copy?: 'begun' | 'done';
  /** A hash of the project's path. Where the project is, only the key's settings say. */
  source?: string;
  /** The host's commit at the copy, or at the last sync. */
  head?: string;
  /** A hash of the setup command that has succeeded. */
  setup?: string;
}

export function readNote(text: string): Note {
  const fields = parseJson(text);
  if (!isRecord(fields)) return {};
  const { format, copy, source, head, setup } = fields;
  if (typeof format === 'number' && format > FORMAT)
    throw new SandboxError(
      'UNSUPPORTED',
      "A newer sandkeeper made this key's copy of its project. Upgrade sandkeeper.",
    );
  return {
    ...((copy === 'begun' || copy === 'done') && { copy }),
    ...(typeof source === 'string' && { source }),
    ...(isObjectId(head) && { head }),
    ...(typeof setup === 'string' && { setup }),
  };
}

export const storeNote = (remote: Remote, note: Note): Promise<void> =>
  remote.store('note', JSON.stringify({ format: FORMAT, ...note }));
