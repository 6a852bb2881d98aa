import type { FileChange } from '../../contract/files.js';
import { type Reply, textIn } from '../wire/reply.js';
import { staysInside } from './entry.js';

const TYPES = ['created', 'written', 'removed', 'renamed', 'chmod'] as const;

export function changeIn(note: Reply): FileChange | undefined {
  if (note.type === 'overflow') return { type: 'overflow' };
  const [type, path] = [TYPES.find((known) => known === note.type), textIn(note.path, 8192)];
  return type && staysInside(`/${path}`) ? { type, path, isFolder: note.isFolder === true } : undefined;
}
