// What this machine's files and processes show.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { waitingFiles } from '../../support/chunks.js';
import { FILE_NAME } from '../plan.js';

export const linesOf = (text) => text.split('\n').filter(Boolean);

export const pathsIn = (folder) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);

/** Empty for what has gone. */
export function contentOf(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** The call of each run that ledgers note. A run's line is its own, so one that a fork or a rollback has copied counts once. */
export const runsIn = (...ledgers) =>
  [...new Set(ledgers.map(contentOf).flatMap(linesOf))].map((line) => line.split(' ')[0]);

/** Sandboxes' processes are among them, on every engine. */
export const processes = () =>
  readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => ({ pid, command: contentOf(`/proc/${pid}/cmdline`).replaceAll('\0', ' ') }));

export const hasVariable = ({ pid }, assignment) => contentOf(`/proc/${pid}/environ`).includes(`${assignment}\0`);

/** The calls whose files are whole in a folder, and the size of the transferred file if it is there. */
export function writesIn(folder) {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => /^(h\d+|tour)-\d+$/.test(name)) : [];
  return {
    writes: names.filter((name) => contentOf(join(folder, name)) === `${name}\n`),
    wholeBytes: statSync(join(folder, FILE_NAME), { throwIfNoEntry: false })?.size,
  };
}

/** The same for a key's data, whose files may be waiting in the snapshot store. A restore that was cut short is begun again. */
export function writesInData(data, mark) {
  const [waiting, inFolder] = [waitingFiles(data, mark), writesIn(join(data, 'workspace'))];
  if (!waiting) return inFolder;
  const writes = [...waiting].filter(([name, contents]) => String(contents) === `${name}\n`).map(([name]) => name);
  return { writes: [...new Set([...writes, ...inFolder.writes])], wholeBytes: waiting.get(FILE_NAME)?.length };
}
