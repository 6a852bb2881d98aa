import type { Command } from 'commander';
import type { ArchiveReport } from '../../contract/snapshots.js';
import { invalid } from '../../options/schema.js';
import { formatBytes } from '../../util/sizes.js';
import { lookingAt } from '../looking.js';
import { type CommonFlags, jsonOption, loadOptions, withSupervisor } from '../options.js';
import { printJson, printLine, printWarning } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { existingSandbox } from '../using.js';

interface Flags extends CommonFlags {
  json?: boolean;
}

function warnOfMounts({ mounted }: ArchiveReport): void {
  if (mounted) printWarning(`The archive does not hold what was mounted on ${mounted.join(', ')}.`);
}

function exportKey(key: string, file: string, flags: Flags): Promise<void> {
  const isPiped = file === '-';
  if (isPiped && (flags.json || process.stdout.isTTY))
    throw invalid('With - the archive is the output. Send it to a file or a pipe, and leave out --json.');
  return lookingAt(flags, async (supervisor) => {
    const report = await (await existingSandbox(supervisor, key)).export(isPiped ? process.stdout : file);
    warnOfMounts(report);
    if (flags.json) printJson({ key, ...report });
    else if (!isPiped) printLine(`Exported ${formatBytes(report.bytes)} to ${file}.`);
  });
}

async function importKey(key: string, file: string, flags: Flags): Promise<void> {
  await withSupervisor(await loadOptions(flags), async (supervisor) => {
    const report = await supervisor.sandbox(key).import(file === '-' ? process.stdin : file);
    warnOfMounts(report);
    if (flags.json) printJson({ key, ...report });
    else printLine(`Imported. It was made on the image ${report.image}.`);
  });
}

export function addArchives(program: Command): void {
  const exporting = program
    .command('export')
    .description("write a sandbox's files, installs, shell state and settings as one archive")
    .argument('<key>', 'the sandbox')
    .argument('<file>', 'the archive, or - for the output')
    .addOption(jsonOption())
    .action((key: string, file: string, _, command: Command) => exportKey(key, file, command.optsWithGlobals()));
  addRetentionOptions(exporting, ['sleepMs']);

  program
    .command('import')
    .description('give a key that has no sandbox the contents of an archive')
    .argument('<key>', 'the new sandbox')
    .argument('<file>', 'the archive, or - for the input')
    .addOption(jsonOption())
    .action((key: string, file: string, _, command: Command) => importKey(key, file, command.optsWithGlobals()));
}
