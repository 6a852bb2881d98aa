import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { SandboxError } from '../../contract/errors.js';
import { AGENT_BUILD } from '../scripts.generated.js';

export const AGENT_FILE = `sandkeeper.${AGENT_BUILD}`;

export async function loadAgent(architecture: string): Promise<Buffer> {
  if (architecture !== 'x64' && architecture !== 'arm64')
    throw new SandboxError('UNSUPPORTED', 'Sandboxes run only on x86-64 and arm64. Use an engine on such a machine.');
  const packed = await (architecture === 'x64' ? import('./agent-x64.js') : import('./agent-arm64.js'));
  return promisify((await import('node:zlib')).gunzip)(Buffer.from(packed.default, 'base64'));
}

/** The agent for this machine, as a file in this folder. Gives its path. */
export async function placeAgent(folder: string): Promise<string> {
  const path = join(folder, AGENT_FILE);
  if (existsSync(path)) return path;
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const draft = join(folder, `draft.${randomBytes(8).toString('hex')}`);
  try {
    // Flushed, or a crash of the machine could leave the name on an empty file.
    await writeFile(draft, await loadAgent(process.arch), { flush: true });
    await chmod(draft, 0o755);
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
  return path;
}

/** What runs one of them goes on, and a host that needs one puts it there again. */
export async function dropOtherAgents(folder: string): Promise<void> {
  for (const name of await readdir(folder))
    if (name.startsWith('sandkeeper.') && !name.endsWith(AGENT_BUILD)) await rm(join(folder, name), { force: true });
}
