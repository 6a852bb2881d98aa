import type { ContainerRow } from '../../hermes/clean/containers.js';
import type { FolderRow } from '../../hermes/clean/folders.js';
import { counted } from '../../policy/describe.js';
import { formatAge } from '../../util/durations.js';
import { quote } from '../../util/quote.js';
import { formatBytes } from '../../util/sizes.js';
import { type Cell, type Colour, printLine, printTable } from './print.js';

const SHORT_ID = 12;

export interface CleanReport {
  profile: string;
  stateDir: string;
  /** False without --yes: nothing was changed. */
  applied: boolean;
  containers: ContainerRow[];
  folders: FolderRow[];
  /** How many containers hermes has for each other profile. */
  otherProfiles: Record<string, number>;
}

type Row = ContainerRow | FolderRow;

const COLOURS: Record<Row['action'], Colour> = {
  keep: 'dim',
  remove: 'yellow',
  trash: 'yellow',
  removed: 'green',
  trashed: 'green',
  failed: 'red',
};

const asWord = (text: string): string => (/^[\w./:-]+$/.test(text) ? text : quote(text));

function lastCells(row: Row): Cell[] {
  const atLeast = 'complete' in row && !row.complete ? '>' : '';
  return [
    row.ageMs === null ? '?' : formatAge(row.ageMs),
    row.bytes === null ? '?' : atLeast + formatBytes(row.bytes),
    { text: row.action, colour: COLOURS[row.action] },
    row.reason,
  ];
}

function printRows<T extends Row>(rows: readonly T[], headings: string[], cellsOf: (row: T) => Cell[]): void {
  if (rows.length === 0) return;
  printTable(
    [...headings, 'AGE', 'SIZE', 'ACTION', 'WHY'],
    rows.map((row) => [...cellsOf(row), ...lastCells(row)]),
  );
  printLine();
}

function printSummary({ profile, stateDir, applied, containers, folders }: CleanReport): void {
  const removed = containers.filter(({ action }) => action === (applied ? 'removed' : 'remove')).length;
  const trashed = folders.filter(({ action }) => action === (applied ? 'trashed' : 'trash')).length;
  const [containerCount, folderCount] = [counted(removed, 'container'), counted(trashed, 'folder')];
  if (removed + trashed === 0) printLine(`Nothing was cleaned for hermes' profile ${profile}.`);
  else if (applied) printLine(`Removed ${containerCount}, and moved ${folderCount} to the trash.`);
  else printLine(`Nothing was changed. Add --yes to remove ${containerCount} and move ${folderCount} to the trash.`);
  if (!applied || trashed === 0) return;
  const flags = `--profile ${asWord(profile)} --state-dir ${asWord(stateDir)}`;
  printLine(`To bring a folder back: sandkeeper hermes-clean ${flags} --restore TASK`);
  printLine(`To free the space, once the trash has expired: sandkeeper reap --hermes ${flags}`);
}

export function printReport(report: CleanReport): void {
  printRows(report.containers, ['CONTAINER', 'NAME', 'TASK', 'STATE'], ({ id, name, task, state }) => [
    id.slice(0, SHORT_ID),
    name,
    task,
    state,
  ]);
  printRows(report.folders, ['FOLDER', 'TASK'], ({ path, task }) => [path, task]);
  printSummary(report);
  const others = Object.entries(report.otherProfiles).map(([name, count]) => `${name} (${count})`);
  if (others.length > 0) printLine(`Other profiles have containers too, which --profile shows: ${others.join(', ')}.`);
}
