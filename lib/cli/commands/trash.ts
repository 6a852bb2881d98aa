import type { Command } from 'commander';
import type { TrashEntry } from '../../contract/results.js';
import { formatAge } from '../../util/durations.js';
import { formatBytes } from '../../util/sizes.js';
import { type CommonFlags, jsonOption, loadOptions, withSupervisor } from '../options.js';
import { printJson, printLine, printTable } from '../output/print.js';
import { isUnusedProfile } from '../profiles.js';

function cellsOf({ id, key, at, bytes, reason }: TrashEntry): string[] {
  const arrived = at === null ? '-' : `${formatAge(Date.now() - at)} ago`;
  return [id, key, arrived, bytes === null ? '-' : formatBytes(bytes), reason];
}

async function trash(key: string | undefined, flags: CommonFlags & { json?: boolean }): Promise<void> {
  const options = await loadOptions(flags);
  const isUnused = await isUnusedProfile(options);
  const entries = isUnused ? [] : await withSupervisor(options, (supervisor) => supervisor.trash(key));
  if (flags.json) printJson(entries);
  else if (entries.length > 0) printTable(['ID', 'KEY', 'ARRIVED', 'DISK', 'REASON'], entries.map(cellsOf));
  else printLine(key === undefined ? 'The trash is empty.' : `The trash holds nothing of ${JSON.stringify(key)}.`);
}

export function addTrash(program: Command): void {
  const command: Command = program
    .command('trash')
    .summary('list what is in the trash')
    .description('List what is in the trash, newest first. `restore KEY --id ID` brings an entry back.')
    .argument('[key]', 'the sandbox (default: every key of the profile)')
    .addOption(jsonOption())
    .action((key: string | undefined) => trash(key, command.optsWithGlobals()));
}
