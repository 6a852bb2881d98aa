#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { codeOf } from '../contract/errors.js';
import { addArchives } from './commands/archives.js';
import { addCp } from './commands/cp.js';
import { addDoctor } from './commands/doctor.js';
import { addForward } from './commands/forward.js';
import { addHermesClean } from './commands/hermes-clean.js';
import { addHermesPlugin } from './commands/hermes-plugin.js';
import { addLifecycle } from './commands/lifecycle.js';
import { addLs } from './commands/ls.js';
import { addMcp } from './commands/mcp.js';
import { addProject } from './commands/project.js';
import { addEmptyTrash, addReap } from './commands/reap.js';
import { addRun, addShell } from './commands/run.js';
import { addSeeing } from './commands/seeing.js';
import { addServe } from './commands/serve.js';
import { addSnapshots } from './commands/snapshots.js';
import { addTrash } from './commands/trash.js';
import { addCommonOptions } from './options.js';
import { printable, printError } from './output/print.js';
import { OUR_FAILURE } from './stoppable.js';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

function usageError(text: string): string {
  const hint = /^error: unknown option '-\d/.test(text) ? '(a key that starts with a dash goes after "--")\n' : '';
  return text.split('\n').map(printable).join('\n') + hint;
}

const program = new Command('sandkeeper')
  .description('See, use and clean the sandboxes that a host keeps.')
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (text, write) => write(usageError(text)) })
  .exitOverride();
// `run KEY python --version`, with its "--" forgotten, must not answer with ours.
if (!process.argv.includes('run')) program.version(version);
addCommonOptions(program);
addRun(program);
addShell(program);
addLs(program);
addSeeing(program);
addProject(program);
addCp(program);
addForward(program);
addLifecycle(program);
addSnapshots(program);
addArchives(program);
addReap(program);
addTrash(program);
addEmptyTrash(program);
addMcp(program);
addServe(program);
addDoctor(program);
addHermesPlugin(program, new URL('../..', import.meta.url));
addHermesClean(program);

function fail(exitCode: number): void {
  const passesCodesOn = program.args[0] === 'run' || program.args[0] === 'shell';
  process.exitCode = passesCodesOn ? OUR_FAILURE : exitCode;
}

process.stderr.on('error', () => {});
process.stdout
  .on('error', () => {})
  .once('error', (error) => {
    // A reader that has seen enough, such as head, is no failure.
    if (codeOf(error) === 'EPIPE') return;
    printError(`Could not write to stdout (${error.message}).`);
    fail(1);
  });

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) {
    printError(error);
    fail(1);
  } else if (error.exitCode !== 0) fail(2);
}
