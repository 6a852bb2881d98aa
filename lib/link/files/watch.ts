import { type Reply, textIn } from '../wire/reply.js';
import { staysInside } from './entry.js';

const TYPES = ['created', 'written', 'removed', 'renamed', 'chmod'] as const;

/**
 * `path` starts from the watched folder. A rename is `renamed` under the old name and `created` under the new, and `chmod`
 * is any change of mode, owner or time. What a new folder holds may be `created` twice. After `overflow`, changes are missing.
 */
export type FileChange = { type: (typeof TYPES)[number]; path: string; isFolder: boolean } | { type: 'overflow' };

/** A sandbox may have 16 at once, each of up to 8,192 folders. */
export interface FileWatch {
  /** Resolves on close(). It rejects if the folder or the sandbox is gone, or past a limit. Nobody has to await it. */
  ended: Promise<void>;
  close(): Promise<void>;
}

export function changeIn(note: Reply): FileChange | undefined {
  if (note.type === 'overflow') return { type: 'overflow' };
  const [type, path] = [TYPES.find((known) => known === note.type), textIn(note.path, 8192)];
  return type && staysInside(`/${path}`) ? { type, path, isFolder: note.isFolder === true } : undefined;
}
