import type { Command } from 'commander';
import type { Sandbox } from '../../contract/api.js';
import type { Snapshot } from '../../contract/snapshots.js';
import { describeReport } from '../../policy/describe.js';
import { formatAge } from '../../util/durations.js';
import { formatBytes } from '../../util/sizes.js';
import { lookingAt } from '../looking.js';
import { type CommonFlags, jsonOption } from '../options.js';
import { printJson, printLine, printTable, printWarning } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { existingSandbox } from '../using.js';

interface Flags extends CommonFlags {
  name?: string;
  list?: boolean;
  delete?: string;
  from?: string;
  json?: boolean;
}

/** `needs` says whether the task copies the sandbox as it is now, which takes a container. */
function inSandbox(
  key: string,
  flags: Flags,
  needs: 'container' | 'key',
  task: (box: Sandbox) => Promise<[result: object, text: string]>,
): Promise<void> {
  return lookingAt(flags, async (supervisor) => {
    const [result, text] = await task(
      needs === 'key' ? supervisor.attach(key) : await existingSandbox(supervisor, key),
    );
    if (flags.json) printJson({ key, ...result });
    else printLine(text);
  });
}

function printSnapshots(snapshots: readonly Snapshot[], flags: Flags): void {
  const cellsOf = ({ id, name, createdAt, bytes }: Snapshot): string[] => [
    id,
    name ?? '-',
    `${formatAge(Date.now() - createdAt)} ago`,
    formatBytes(bytes),
  ];
  if (flags.json) printJson(snapshots);
  else if (snapshots.length === 0) printLine('No snapshots.');
  else printTable(['ID', 'NAME', 'TAKEN', 'ADDED'], snapshots.map(cellsOf));
}

function snapshot(key: string, flags: Flags): Promise<void> {
  if (flags.list)
    return lookingAt(flags, async (supervisor) => printSnapshots(await supervisor.attach(key).snapshots(), flags));
  return inSandbox(key, flags, flags.delete === undefined ? 'container' : 'key', async (box) => {
    if (flags.delete === undefined) {
      const taken = await box.snapshot({ name: flags.name });
      if (taken.mounted) printWarning(`The snapshot does not hold what is mounted on ${taken.mounted.join(', ')}.`);
      return [taken, taken.id];
    }
    await box.deleteSnapshot(flags.delete);
    return [{ deleted: flags.delete }, 'Snapshot deleted.'];
  });
}

export function addSnapshots(program: Command): void {
  const keyed = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<key>', 'the sandbox').addOption(jsonOption());

  const taking = keyed('snapshot', 'save the state of a sandbox, and print its id')
    .option('--name <name>', 'keep it under this name, however many follow')
    .option('--list', "list the key's snapshots instead")
    .option('--delete <snapshot>', 'delete the one with this id or name instead')
    .action((key: string, _, command: Command) => {
      const flags = command.optsWithGlobals<Flags>();
      if ([flags.name, flags.list, flags.delete].filter((flag) => flag !== undefined).length > 1)
        command.error('error: give only one of --name, --list and --delete');
      return snapshot(key, flags);
    });

  keyed('rollback', 'stop a sandbox, and give it the state of a snapshot')
    .argument('<snapshot>', 'its id or name')
    .action((key: string, id: string, _, command: Command) =>
      inSandbox(key, command.optsWithGlobals(), 'key', async (box) => {
        const report = await box.rollback(id);
        const but = report.mounted ? `, but what is mounted on ${report.mounted.join(', ')} is not rolled back` : '';
        return [report, `${describeReport(report)} The snapshot's files are in their place${but}.`];
      }),
    );

  const forking = keyed('fork', 'copy a sandbox to a key that has none')
    .argument('<new-key>', 'the copy')
    .option('--from <snapshot>', 'an id or a name (default: the sandbox as it is now)')
    .action((key: string, newKey: string, { from }: Flags, command: Command) =>
      inSandbox(key, command.optsWithGlobals(), from === undefined ? 'container' : 'key', async (box) => {
        await box.fork(newKey, { from });
        return [{ fork: newKey }, `Forked to ${newKey}.`];
      }),
    );
  for (const command of [taking, forking]) addRetentionOptions(command, ['sleepMs']);
}
