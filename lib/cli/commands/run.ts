import { fstatSync, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import type { Command } from 'commander';
import type { Sandbox, SpawnOptions } from '../../contract/api.js';
import type { ExecResult } from '../../contract/results.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { invalid } from '../../options/schema.js';
import { formatDuration } from '../../util/durations.js';
import { quote } from '../../util/quote.js';
import { parseDuration } from '../duration-flag.js';
import { withSupervisor } from '../options.js';
import { printError, printJson, printWarning } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { addSandboxOptions } from '../sandbox-flags.js';
import { OUR_FAILURE, stoppable } from '../stoppable.js';
import { runInTerminal } from '../terminal.js';
import { checkDenials, optionsFor, type SandboxFlags } from '../using.js';

const TIMED_OUT = 124;
const NO_DASHES = 'error: there is no "--" before the command';
const LOST = 'The sandbox went away first: it was stopped, or its container died. Try again to get a new one.';

interface RunFlags extends SandboxFlags {
  timeout?: number;
  cwd?: string;
  shell?: string;
  stdin: boolean;
  json?: boolean;
  tty?: boolean;
}

const RECREATED = {
  new: 'The command ran in a new container: the last one was lost or replaced.',
  snapshot: 'The command ran in a new container, with the state of a snapshot.',
  restarted: 'The container had stopped, so the files that it had in memory are gone.',
} as const;

async function exitCodeOf(
  { outcome, exitCode, limit }: ExecResult,
  box: Sandbox,
  flags: RunFlags,
  signal: AbortSignal,
): Promise<number> {
  if (outcome === 'timeout') {
    const timeoutMs = flags.timeout ?? (await box.settings()).timeoutMs ?? DEFAULT_SPEC.timeoutMs;
    // A warning has just said how to raise the limit, and more time may be of no use.
    const killed = `The command was killed after ${formatDuration(timeoutMs)}. To give it longer, use --timeout.`;
    printError(limit ? `The command timed out at the sandbox's ${limit} limit.` : killed);
    return TIMED_OUT;
  }
  if (outcome === 'lost') printError(LOST);
  else if (outcome === 'interrupted' && !signal.aborted)
    printError('The command was killed: it was interrupted from elsewhere, or its stdin failed.');
  return exitCode ?? OUR_FAILURE;
}

/** Nothing for /dev/null, since a stream costs an exec of its own. */
function standardInput(): Readable | undefined {
  const input = fstatSync(0);
  return input.isCharacterDevice() && input.rdev === statSync('/dev/null').rdev ? undefined : process.stdin;
}

async function run(key: string, words: readonly string[], flags: RunFlags): Promise<number> {
  if (words.length === 0) throw invalid('There is no command to run. Write it after "--".');
  if (flags.timeout === 0) throw invalid('--timeout must be above 0. For no limit, write "never".');
  if (flags.tty) return runWithTerminal(key, words.map(quote).join(' '), flags);
  const options = await optionsFor(flags);

  return stoppable((signal) =>
    withSupervisor(options, async (supervisor) => {
      const box = supervisor.sandbox(key);
      await checkDenials(box, flags);
      const stdin = flags.stdin ? standardInput() : undefined;
      const call = { stdin, signal, timeoutMs: flags.timeout, cwd: flags.cwd, shell: flags.shell };
      const result = await box
        .exec(
          words.map(quote).join(' '),
          flags.json ? call : { ...call, stdout: process.stdout, stderr: process.stderr },
        )
        .finally(() => stdin?.destroy());
      if (flags.json) printJson(result);
      if (result.recreatedAs) printWarning(RECREATED[result.recreatedAs]);
      return exitCodeOf(result, box, flags, signal);
    }),
  );
}

const hasTerminal = (): boolean => process.stdin.isTTY && process.stdout.isTTY;

function runWithTerminal(key: string, command: string, flags: RunFlags): Promise<number> {
  if (flags.json || !flags.stdin || flags.timeout !== undefined)
    throw invalid('-t runs until the program ends, on this terminal. Drop --json, --no-stdin and --timeout.');
  if (!hasTerminal()) throw invalid('-t needs a terminal. Drop it to run the command with pipes.');
  return inTerminal(key, flags, command, { cwd: flags.cwd, shell: flags.shell });
}

function shell(key: string, flags: SandboxFlags): Promise<number> {
  if (!hasTerminal()) throw invalid('shell needs a terminal. To run a script, use: sandkeeper run KEY -- sh <script');
  return inTerminal(key, flags);
}

async function inTerminal(key: string, flags: SandboxFlags, command?: string, call?: SpawnOptions): Promise<number> {
  const options = await optionsFor(flags);
  return stoppable((signal) =>
    withSupervisor(options, async (supervisor) => {
      const box = supervisor.sandbox(key);
      await checkDenials(box, flags);
      const { exitCode } = await runInTerminal(box, signal, command, call);
      if (exitCode === null && !signal.aborted) printError(LOST);
      return exitCode ?? OUR_FAILURE;
    }),
  );
}

/** Without "--", the parser takes a command's own flags, such as the -n of `make -n`, for ours. */
function followDashes(words: readonly string[]): boolean {
  const dashes = process.argv.indexOf('--');
  return dashes >= 0 && words.length < process.argv.length - dashes;
}

export function addRun(program: Command): void {
  const command: Command = program
    .command('run')
    .summary('run a command in a sandbox')
    .description(
      "Run a command in a key's sandbox, which is created if there is none. Exits with the command's code, " +
        `${TIMED_OUT} after a timeout, or ${OUR_FAILURE} if sandkeeper itself fails.`,
    )
    .usage('[options] <key> -- <command...>')
    .argument('<key>', 'the sandbox')
    .argument('<command...>', "a program and its arguments; for a pipeline, use: sh -c '...'");
  addSandboxOptions(command)
    .option(
      '--timeout <duration>',
      `for this command, or "never" (default: the key's, or ${formatDuration(DEFAULT_SPEC.timeoutMs)})`,
      parseDuration,
    )
    .option('--cwd <path>', 'the directory for this command')
    .option('--shell <name>', 'whose directory and variables to use (default: "default")')
    .option('-n, --no-stdin', 'leave stdin unread')
    .option('-t, --tty', 'give the command this terminal, and no time limit')
    .option('--json', 'print the result as JSON, with the output in it')
    .showHelpAfterError('(write the command after "--": sandkeeper run KEY -- ls -l)')
    .on('beforeHelp', () => {
      // `run KEY df -h` must not pass for a command that succeeded.
      if (command.args.findIndex((word) => word.startsWith('-')) > 1) command.error(NO_DASHES);
    })
    .action(async (key: string, words: string[]) => {
      if (!followDashes(words)) command.error(NO_DASHES);
      // A key that starts with a dash needs a "--" before it, and then the parser leaves the second one in.
      process.exitCode = await run(key, words[0] === '--' ? words.slice(1) : words, command.optsWithGlobals());
    });
  addRetentionOptions(command, ['sleepMs']);
}

export function addShell(program: Command): void {
  const command = program
    .command('shell')
    .summary('open a terminal in a sandbox')
    .description("Open an interactive shell in a key's sandbox, in the directory and variables of its default shell.")
    .argument('<key>', 'the sandbox')
    .action(async (key: string) => {
      process.exitCode = await shell(key, command.optsWithGlobals());
    });
  addRetentionOptions(addSandboxOptions(command), ['sleepMs']);
}
