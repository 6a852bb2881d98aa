import type { Container } from '../../contract/backend.js';
import { lookFromOutside } from '../../link/looks.js';
import { LABEL, workspaceOf } from '../../policy/identity.js';
import { dataFolders } from '../../policy/layout.js';
import { withDeadline } from '../../util/timing.js';
import { wayInto } from '../connect/connect.js';
import type { Context } from '../shared/context.js';

const LOOK_MS = 5000;
const FOLDERS = dataFolders([]).map(({ target }) => target);

function showsNoFile(context: Context, container: Container): Promise<boolean> {
  const folders = [...FOLDERS, container.labels[LABEL.workdir] ?? []].flat();
  const look = async (signal: AbortSignal): Promise<boolean> =>
    (await lookFromOutside(await wayInto(context, container), signal, (looks) => looks.areBare(folders, signal))) ===
    true;
  return withDeadline(LOOK_MS, () => new Error('The sandbox did not answer.'), context.signal, look);
}

/** For a store that can't look inside its storage: whether the key's running container shows no file there. Never throws. */
export async function looksBare(context: Context, id: string): Promise<boolean> {
  const { store, signal } = context;
  if (!store.isOpaque) return false;
  try {
    const containers = await context.containers.ofKey(id, signal);
    const running = containers.find((container) => container.state === 'running' && workspaceOf(container) === 'disk');
    return running !== undefined && (await showsNoFile(context, running));
  } catch {
    return false;
  }
}
