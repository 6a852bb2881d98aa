import { once } from 'node:events';
import type { Container } from '../../contract/backend.js';
import { workspaceOf } from '../../policy/identity.js';
import { dataFolders } from '../../policy/layout.js';
import { within } from '../../util/timing.js';
import type { Context } from '../shared/context.js';

const LOOK_MS = 3000;
const FOLDERS = dataFolders([]).map(({ target }) => target);
/** Whatever goes wrong is printed, and so counts as a file. */
const SCRIPT = `if [ -z "$({ find ${FOLDERS.join(' ')} ! -type d | head -n 1; } 2>&1)" ]; then echo bare; else echo; fi`;

async function showsNoFile({ backend }: Context, { name }: Container): Promise<boolean> {
  const stream = await backend.exec(name, SCRIPT);
  stream.stderr.resume();
  const answer = once(stream.stdout, 'data').then(([chunk]) => String(chunk) === 'bare\n');
  const ended = stream.closed.then(() => false);
  return (await within(LOOK_MS, Promise.race([answer, ended])).finally(() => stream.kill())) === true;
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
