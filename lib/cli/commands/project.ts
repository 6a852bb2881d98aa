import type { Command } from 'commander';
import { SandboxError } from '../../contract/errors.js';
import type { ApplyReport, Project, ProjectReport } from '../../contract/project.js';
import { lookingAt } from '../looking.js';
import { type CommonFlags, jsonOption } from '../options.js';
import { page } from '../output/pager.js';
import { nameOf, showPatch, showStat } from '../output/patch.js';
import { printJson, printLine, printWarning } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { warnIfUnknown } from '../unknown-key.js';

interface Flags extends CommonFlags {
  json?: boolean;
  stat?: boolean;
  pager?: boolean;
  branch?: string;
}

const NOTHING_NEW = 'There is nothing new to apply. If you have undone an apply, --branch still gives all of the work.';

/** The sandbox is let go before anything is shown, so that a pager does not hold it. */
async function onProject<T extends ProjectReport>(
  key: string,
  flags: Flags,
  task: (project: Project) => Promise<T>,
): Promise<T> {
  const report = await lookingAt(flags, async (supervisor, options) => {
    const box = supervisor.sandbox(key);
    if ((await box.settings()).project !== undefined) return task(box.project);
    await warnIfUnknown(key, supervisor, options);
    throw new SandboxError(
      'NOT_FOUND',
      `The key ${JSON.stringify(key)} has no project. Start one with: sandkeeper run --project . KEY -- COMMAND`,
    );
  });
  if (flags.json) printJson(report);
  else for (const { path, reason } of report.leftOut ?? []) printWarning(`${path} is left out: ${reason}.`);
  return report;
}

function printChanges({ files }: ApplyReport, done: string, nothing: string): void {
  for (const file of files) printLine(`${`${file.status}:`.padEnd(10)}${nameOf(file)}`);
  printLine(files.length > 0 ? done : nothing);
}

async function diff(key: string, flags: Flags): Promise<void> {
  const changes = await onProject(key, flags, (project) => project.diff());
  if (!flags.json && changes.files.length > 0)
    await page((flags.stat ? showStat : showPatch)(changes), flags.pager !== false);
}

async function apply(key: string, flags: Flags): Promise<void> {
  const { branch } = flags;
  const report = await onProject(key, flags, (project) => project.apply({ branch }));
  const onBranch = report.commit && `The branch ${branch} is at ${report.commit.slice(0, 12)}.`;
  if (!flags.json) printChanges(report, onBranch ?? 'Applied to the working tree.', onBranch ?? NOTHING_NEW);
}

async function sync(key: string, flags: Flags): Promise<void> {
  const report = await onProject(key, flags, (project) => project.sync());
  if (!flags.json) printChanges(report, "The sandbox has the host's changes.", "The sandbox's files are up to date.");
}

export function addProject(program: Command): void {
  const keyed = (name: string, description: string, action: (key: string, flags: Flags) => Promise<void>): Command => {
    const command = program
      .command(name)
      .description(description)
      .argument('<key>', 'the sandbox')
      .addOption(jsonOption());
    addRetentionOptions(command, ['sleepMs']);
    return command.action((key: string) => action(key, command.optsWithGlobals()));
  };
  keyed('diff', 'show what a sandbox has changed in its project', diff)
    .option('--stat', 'show only how much of each file')
    .option('--no-pager', 'print it all at once');
  keyed('apply', "merge a sandbox's changes into the project", apply).option(
    '--branch <name>',
    'make them commits on this branch, and leave the working tree alone',
  );
  keyed('sync', "merge the project's newer changes into a sandbox", sync);
}
