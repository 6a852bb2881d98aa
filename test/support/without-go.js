import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { scratchFolder } from './world.js';

/** This PATH, with every program but Go's. */
export function pathWithoutGo() {
  const without = (folder) => {
    const links = scratchFolder();
    for (const name of readdirSync(folder))
      if (!/^go(fmt)?$/.test(name)) symlinkSync(join(folder, name), join(links, name));
    return links;
  };
  const folders = process.env.PATH.split(delimiter);
  return folders.map((folder) => (existsSync(join(folder, 'go')) ? without(folder) : folder)).join(delimiter);
}
