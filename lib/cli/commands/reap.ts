import type { Command } from 'commander';
import type { Supervisor } from '../../contract/api.js';
import type { ReapReport } from '../../contract/results.js';
import { type CommonFlags, jsonOption, loadOptions, withSupervisor } from '../options.js';
import { printError, printJson, printLine, printTable } from '../output/print.js';
import { isUnusedProfile } from '../profiles.js';
import { addRetentionOptions } from '../retention.js';

interface Flags extends CommonFlags {
  all?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

function printReport({ actions, errors }: ReapReport, dryRun: boolean, nothing: string): void {
  if (actions.length > 0) {
    const rows = actions.map(({ key, action, reason }) => [key, action, reason]);
    printTable(['KEY', 'ACTION', 'REASON'], rows);
    if (dryRun) printLine('This was a dry run: nothing was changed.');
  } else if (errors.length === 0) printLine(nothing);
  for (const { key, reason } of errors) printError(key ? `${key}: ${reason}` : reason);
}

async function runAndReport(
  flags: Flags,
  nothing: string,
  task: (supervisor: Supervisor) => Promise<ReapReport>,
): Promise<void> {
  const options = await loadOptions(flags);
  const report = (await isUnusedProfile(options)) ? { actions: [], errors: [] } : await withSupervisor(options, task);
  if (flags.json) printJson(report);
  else printReport(report, flags.dryRun === true, nothing);
  if (report.errors.length > 0) process.exitCode = 1;
}

function reap(flags: Flags): Promise<void> {
  return runAndReport(flags, 'Nothing is due.', (supervisor) => supervisor.reap({ dryRun: flags.dryRun === true }));
}

export function addEmptyTrash(program: Command): void {
  const command: Command = program
    .command('empty-trash')
    .summary("delete a key's trash now")
    .description('Delete what is in the trash, for good. It works on a full disk.')
    .argument('[key]', 'the sandbox')
    .option('--all', 'the trash of every key of the profile')
    .addOption(jsonOption())
    .action((key: string | undefined) => {
      const flags = command.optsWithGlobals<Flags>();
      if ((key === undefined) === !flags.all) command.error('error: give either a key or --all');
      return runAndReport(flags, 'The trash held nothing to delete.', (supervisor) => supervisor.emptyTrash(key));
    });
}

export function addReap(program: Command): void {
  const command = program
    .command('reap')
    .summary('remove what nobody has used for too long')
    .description(
      'Sweep once, by the retention that each key remembers of its host. A key that remembers none loses only what a flag asks for.',
    )
    .option('--forget', 'go by the defaults and the flags, whatever a key remembers')
    .option('--dry-run', 'show what is due, and change nothing')
    .addOption(jsonOption())
    .action(() => reap(command.optsWithGlobals()));
  addRetentionOptions(command);
}
