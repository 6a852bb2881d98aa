import type { Command } from 'commander';
import { describeReport } from '../../policy/describe.js';
import { type CommonFlags, jsonOption, loadOptions, withSupervisor } from '../options.js';
import { printJson, printLine, printTable } from '../output/print.js';
import { warnIfUnknown } from '../unknown-key.js';

interface Flags extends CommonFlags {
  all?: boolean;
  id?: string;
  json?: boolean;
}

async function callOn(key: string, call: 'stop' | 'reset' | 'restore' | 'destroy', flags: Flags): Promise<void> {
  const options = await loadOptions(flags);
  await withSupervisor(options, async (supervisor) => {
    const box = supervisor.sandbox(key);
    const report = await (call === 'restore' ? box.restore({ id: flags.id }) : box[call]());
    if (flags.json) printJson({ key, ...report });
    else printLine(describeReport(report));
    if ('restored' in report && !report.restored) process.exitCode = 1;
    const foundNothing =
      'restored' in report ? !report.restored : report.container === 'absent' && report.data === 'none';
    // The call has had its effect, and a hint that fails must not say otherwise.
    if (foundNothing) await warnIfUnknown(key, supervisor, options).catch(() => {});
  });
}

async function stopAll(flags: Flags): Promise<void> {
  const reports = await withSupervisor(await loadOptions(flags), (supervisor) => supervisor.stopAll());
  reports.sort((a, b) => (a.key < b.key ? -1 : 1));
  if (flags.json) printJson(reports);
  else if (reports.length === 0) printLine('No sandbox was running.');
  else
    printTable(
      ['KEY', 'RESULT'],
      reports.map((report) => [report.key, describeReport(report)]),
    );
}

export function addLifecycle(program: Command): void {
  const stop: Command = program
    .command('stop')
    .summary('remove a container, and keep its files')
    .description(
      "Kill a sandbox's commands and jobs and remove its container, whoever holds it. Its workspace, its home and the image's WORKDIR stay, unless they are in memory. What was installed elsewhere goes.",
    )
    .argument('[key]', 'the sandbox')
    .option('--all', 'every sandbox of the profile')
    .addOption(jsonOption())
    .action((key: string | undefined) => {
      const flags = stop.optsWithGlobals<Flags>();
      if ((key === undefined) === !flags.all) stop.error('error: give either a key or --all');
      return key === undefined ? stopAll(flags) : callOn(key, 'stop', flags);
    });

  const others = [
    ['reset', 'stop a sandbox, and move its workspace, home and snapshots to the trash'],
    ['restore', 'bring back files from the trash'],
    ['destroy', 'stop a sandbox, and delete its files, trash, snapshots and settings for good'],
  ] as const;
  for (const [call, description] of others) {
    const command = program
      .command(call)
      .description(description)
      .argument('<key>', 'the sandbox')
      .addOption(jsonOption())
      .action((key: string) => callOn(key, call, command.optsWithGlobals()));
    if (call === 'restore')
      command.option('--id <id>', 'an entry that `trash` lists (default: the newest with files of yours)');
  }
}
