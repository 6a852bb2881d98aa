import { once } from 'node:events';
import type { Command } from 'commander';
import type { Job } from '../../contract/api.js';
import { SandboxError } from '../../contract/errors.js';
import { type JobLogs, OURS, type SandboxInspection } from '../../contract/results.js';
import { counted } from '../../policy/describe.js';
import { formatDuration } from '../../util/durations.js';
import { formatBytes } from '../../util/sizes.js';
import { lookingAt } from '../looking.js';
import { type CommonFlags, jsonOption } from '../options.js';
import { printJson, printLine, printTable, printWarning } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { stoppable } from '../stoppable.js';
import { warnIfUnknown } from '../unknown-key.js';

const COMMAND_COLUMNS = 200;

interface Flags extends CommonFlags {
  all?: boolean;
  follow?: boolean;
  list?: boolean;
  json?: boolean;
}

/** One long command must not push a table's other rows out of sight. */
const shortened = (command: string): string =>
  command.length > COMMAND_COLUMNS ? `${command.slice(0, COMMAND_COLUMNS)}...` : command;

function printProcesses({ state, usage, processes }: SandboxInspection, showsOurs: boolean): void {
  if (!usage || !processes) return void printLine(`Nothing runs: the sandbox is ${state}.`);
  printLine(`Memory ${formatBytes(usage.memoryBytes)}, CPU time ${formatDuration(usage.cpuMs)}, pids ${usage.pids}`);
  const shown = processes.filter(({ command }) => showsOurs || command !== OURS);
  printTable(
    ['PID', 'PARENT', 'COMMAND'],
    shown.map(({ pid, parentPid, command }) => [String(pid), String(parentPid), shortened(command)]),
  );
}

function ps(key: string, flags: Flags): Promise<void> {
  return lookingAt(flags, async (supervisor, options) => {
    const inspection = await supervisor.attach(key).inspect();
    if (flags.json) printJson(inspection);
    else printProcesses(inspection, flags.all === true);
    if (inspection.state !== 'absent') return;
    process.exitCode = 1;
    await warnIfUnknown(key, supervisor, options);
  });
}

function interrupt(key: string, flags: Flags): Promise<void> {
  return lookingAt(flags, async (supervisor, options) => {
    const report = await supervisor.attach(key).interrupt({ everywhere: true });
    const { commandsKilled } = report;
    if (flags.json) printJson({ key, ...report });
    else printLine(commandsKilled ? `Interrupted ${counted(commandsKilled, 'command')}.` : 'No command was running.');
    // The call has had its effect, and a hint that fails must not say otherwise.
    if (commandsKilled === 0) await warnIfUnknown(key, supervisor, options).catch(() => {});
  });
}

async function listJobs(jobs: readonly Job[], flags: Flags): Promise<void> {
  const rows = await Promise.all(
    jobs.map(async (job) => ({ id: job.id, command: job.command, ...(await job.status()) })),
  );
  if (flags.json) return printJson(rows);
  if (rows.length === 0) return printLine('No jobs.');
  printTable(
    ['JOB', 'STATE', 'COMMAND'],
    rows.map(({ id, state, exitCode, command }) => [id, `${state} ${exitCode ?? ''}`.trim(), shortened(command)]),
  );
}

function chooseJob(jobs: readonly Job[], id: string | undefined): Job {
  const job = id === undefined ? jobs.at(-1) : jobs.find((candidate) => candidate.id === id);
  if (job) return job;
  const reason =
    id === undefined
      ? 'The sandbox has no jobs. Only what spawn() starts has a log.'
      : `The sandbox has no job ${JSON.stringify(id)}. --list shows those that it has.`;
  throw new SandboxError('NOT_FOUND', reason);
}

async function printLogs(pieces: AsyncIterable<JobLogs> | JobLogs[], signal: AbortSignal): Promise<void> {
  for await (const { output, droppedBytes } of pieces) {
    if (droppedBytes > 0) printWarning(`${formatBytes(droppedBytes)} of the log is no longer kept.`);
    // An error of stdout aborts the signal too, and that ends the pieces.
    if (!process.stdout.write(output)) await once(process.stdout, 'drain', { signal }).catch(() => {});
  }
}

function logs(key: string, id: string | undefined, flags: Flags): Promise<number> {
  return stoppable((signal) =>
    lookingAt(flags, async (supervisor) => {
      const jobs = await supervisor.attach(key).jobs();
      if (flags.list) await listJobs(jobs, flags);
      else if (flags.follow) await printLogs(chooseJob(jobs, id).follow({ signal }), signal);
      else await printLogs([await chooseJob(jobs, id).logs()], signal);
      return 0;
    }),
  );
}

export function addSeeing(program: Command): void {
  const keyed = (name: string, summary: string, description: string): Command =>
    program.command(name).summary(summary).description(description).argument('<key>', 'the sandbox');

  keyed('ps', 'show what runs in a sandbox', "Show a sandbox's processes and what they use, without waking it.")
    .option('-a, --all', "sandkeeper's own processes too")
    .addOption(jsonOption())
    .action((key: string, _, command: Command) => ps(key, command.optsWithGlobals()));

  const logsCommand = keyed('logs', "print a job's output", 'Print what a job has written, as it wrote it.')
    .argument('[job]', "the job's id (default: the latest)")
    .option('-f, --follow', 'go on until the job ends')
    .option('--list', 'list the jobs instead')
    .addOption(jsonOption())
    .action(async (key: string, id: string | undefined, _, command: Command) => {
      const flags = command.optsWithGlobals<Flags>();
      if (flags.list && (id !== undefined || flags.follow)) command.error('error: --list takes no job and no --follow');
      if (flags.json && !flags.list) command.error('error: --json goes with --list');
      process.exitCode = await logs(key, id, flags);
    });
  addRetentionOptions(logsCommand, ['sleepMs']);

  keyed('interrupt', "kill a sandbox's commands", 'Kill the running commands of every host. Jobs and processes stay.')
    .addOption(jsonOption())
    .action((key: string, _, command: Command) => interrupt(key, command.optsWithGlobals()));
}
