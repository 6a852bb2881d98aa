import { copyFile, mkdir, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import { invalid } from '../options/schema.js';

const COMMAND_FILE = 'command.json';

async function checkPlace(home: string, folder: string): Promise<void> {
  if (!(await stat(home).catch(() => undefined))?.isDirectory())
    throw invalid(`There is no hermes home at ${home}. Run hermes once, or give its folder with --home.`);
  const names = await readdir(folder).catch((error: unknown): string[] => {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  });
  if (names.length > 0 && !names.includes(COMMAND_FILE))
    throw invalid(`${folder} holds files that hermes-install did not put there. Move it away, and try again.`);
}

/** Copies the plug-in from `source` into a hermes home, with the command that starts sandkeeper. Gives its folder. */
export async function installPlugin(source: string, home: string, command: readonly string[]): Promise<string> {
  const folder = join(home, 'plugins', 'sandkeeper');
  await checkPlace(home, folder);
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  // First, since it marks the folder as ours.
  await writeFile(join(folder, COMMAND_FILE), `${JSON.stringify(command)}\n`);
  for (const name of await readdir(source))
    if (/\.(py|yaml)$/.test(name)) await copyFile(join(source, name), join(folder, name));
  return folder;
}
