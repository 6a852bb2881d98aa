import type { Command } from 'commander';
import type { DestroyReport, LifecycleReport } from '../../contract/results.js';
import { counted, describeReport } from '../../policy/describe.js';
import { callOnEach, confirmsDestroying, DOING, keysWith, type Removal } from '../many-keys.js';
import { type CommonFlags, jsonOption, loadOptions, withSupervisor } from '../options.js';
import { printError, printJson, printLine, printNote, printTable, printWarning } from '../output/print.js';
import { withProgress } from '../output/progress.js';
import { isUnusedProfile } from '../profiles.js';
import { warnIfUnknown } from '../unknown-key.js';

/** Each costs a listing. */
const MOST_HINTS = 3;

interface Flags extends CommonFlags {
  all?: boolean;
  prefix?: string;
  dryRun?: boolean;
  yes?: boolean;
  id?: string;
  json?: boolean;
}

const foundNothing = ({ container, data }: LifecycleReport | DestroyReport): boolean =>
  container === 'absent' && data === 'none';

async function callOn(key: string, call: Removal | 'restore', flags: Flags): Promise<void> {
  const options = await loadOptions(flags);
  await withSupervisor(options, async (supervisor) => {
    const box = supervisor.sandbox(key);
    const act = async () => (call === 'restore' ? box.restore({ id: flags.id }) : box[call]());
    const report = await withProgress(() => `${DOING[call]} ${key}`, act);
    if (flags.json) printJson({ key, ...report });
    else printLine(describeReport(report));
    if ('restored' in report && !report.restored) process.exitCode = 1;
    // The call has had its effect, and a hint that fails must not say otherwise.
    if ('restored' in report ? !report.restored : foundNothing(report))
      await warnIfUnknown(key, supervisor, options).catch(() => {});
  });
}

async function callOnNamed(keys: readonly string[], call: Removal, flags: Flags): Promise<void> {
  const options = await loadOptions(flags);
  await withSupervisor(options, async (supervisor) => {
    const outcomes = await callOnEach([...new Set(keys)], call, supervisor, flags.json === true);
    const missed = outcomes.filter((outcome) => !('error' in outcome) && foundNothing(outcome));
    for (const { key } of missed.slice(0, MOST_HINTS)) await warnIfUnknown(key, supervisor, options).catch(() => {});
  });
}

function printKeys(keys: readonly string[], { json }: Flags): void {
  if (json) printJson(keys.map((key) => ({ key })));
  else for (const key of keys) printLine(key);
}

async function callOnPrefixed(prefix: string, call: Removal, flags: Flags): Promise<void> {
  const options = await loadOptions(flags);
  const isUnused = await isUnusedProfile(options);
  await withSupervisor(options, async (supervisor) => {
    const keys = isUnused ? [] : await keysWith(prefix, call, supervisor);
    if (keys.length === 0 || flags.dryRun) {
      printKeys(keys, flags);
      if (keys.length === 0) printWarning(`No key that starts with ${JSON.stringify(prefix)} has anything to ${call}.`);
      else printNote(`This was a dry run: it would ${call} ${counted(keys.length, 'key')}.`);
    } else if (call !== 'destroy' || flags.yes || (await confirmsDestroying(keys))) {
      await callOnEach(keys, call, supervisor, flags.json === true);
    } else {
      printError('Nothing was changed.');
      process.exitCode = 1;
    }
  });
}

async function stopAll(flags: Flags): Promise<void> {
  const reports = await withSupervisor(await loadOptions(flags), (supervisor) =>
    withProgress(
      () => 'Stopping every sandbox',
      () => supervisor.stopAll(),
    ),
  );
  reports.sort((a, b) => (a.key < b.key ? -1 : 1));
  if (flags.json) printJson(reports);
  else if (reports.length === 0) printLine('No sandbox was running.');
  else
    printTable(
      ['KEY', 'RESULT'],
      reports.map((report) => [report.key, describeReport(report)]),
    );
}

function mistakeIn(keys: readonly string[], call: Removal, { all, prefix, dryRun, yes }: Flags): string | undefined {
  if ([keys.length > 0, prefix !== undefined, all].filter(Boolean).length !== 1)
    return call === 'stop' ? 'give either keys, --prefix or --all' : 'give either keys or --prefix';
  // As from a variable that was not set.
  if (prefix === '') return '--prefix is empty, which would mean every key';
  // `--prefix $UNSET --dry-run` must not take the flag for the prefix.
  if (prefix?.startsWith('--')) return `--prefix needs a value, and was given ${prefix}`;
  if (dryRun && prefix === undefined) return '--dry-run goes with --prefix';
  const canAsk = process.stdin.isTTY && process.stderr.isTTY;
  if (call === 'destroy' && prefix !== undefined && !dryRun && !yes && !canAsk)
    return 'destroy --prefix deletes for good. See the keys with --dry-run, then add --yes';
  return undefined;
}

function addRemoval(program: Command, call: Removal): Command {
  const command: Command = program
    .command(call)
    .argument('[keys...]', 'the sandboxes')
    .option('--prefix <text>', 'every key that starts with this')
    .option('--dry-run', 'with --prefix: list those keys, and change nothing')
    .addOption(jsonOption())
    .action((keys: string[]) => {
      const flags = command.optsWithGlobals<Flags>();
      const [mistake, [first]] = [mistakeIn(keys, call, flags), keys];
      if (mistake) command.error(`error: ${mistake}`);
      if (flags.prefix !== undefined) return callOnPrefixed(flags.prefix, call, flags);
      if (first === undefined) return stopAll(flags);
      return keys.length === 1 ? callOn(first, call, flags) : callOnNamed(keys, call, flags);
    });
  return command;
}

export function addLifecycle(program: Command): void {
  addRemoval(program, 'stop')
    .summary('remove a container, and keep its files')
    .description(
      "Kill a sandbox's commands and jobs and remove its container, whoever holds it. Its workspace, its home and the image's WORKDIR stay, unless they are in memory. What was installed elsewhere goes.",
    )
    .option('--all', 'every sandbox of the profile');
  addRemoval(program, 'reset').description('stop a sandbox, and move its workspace, home and snapshots to the trash');
  const restore: Command = program
    .command('restore')
    .description('bring back files from the trash')
    .argument('<key>', 'the sandbox')
    .option('--id <id>', 'an entry that `trash` lists (default: the newest with files of yours)')
    .addOption(jsonOption())
    .action((key: string) => callOn(key, 'restore', restore.optsWithGlobals()));
  addRemoval(program, 'destroy')
    .description('stop a sandbox, and delete its files, trash, snapshots and settings for good')
    .option('--yes', 'with --prefix: do not ask first');
}
