import { randomBytes } from 'node:crypto';
import type { Command } from 'commander';
import { invalid } from '../../options/schema.js';
import { parseDuration } from '../duration-flag.js';
import { serve } from '../mcp-connection.js';
import { withSupervisor } from '../options.js';
import { printNote } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { addSandboxOptions } from '../sandbox-flags.js';
import { stoppable } from '../stoppable.js';
import { checkDenials, optionsFor, type SandboxFlags } from '../using.js';

interface McpFlags extends SandboxFlags {
  key?: string;
  timeout?: number;
}

async function mcp(flags: McpFlags): Promise<number> {
  if (flags.timeout === 0) throw invalid('--timeout must be above 0. For no limit, write "never".');
  const options = await optionsFor(flags, flags.timeout ? { timeoutMs: flags.timeout } : {});
  const key = flags.key ?? `mcp-${randomBytes(5).toString('hex')}`;
  return stoppable((stopped) =>
    withSupervisor(options, async (supervisor) => {
      const box = supervisor.sandbox(key);
      await checkDenials(box, flags);
      if (flags.key === undefined)
        printNote(`The new sandbox has the key ${key}. To come back to it, give --key ${key}.`);
      await serve(box, stopped);
      return 0;
    }),
  );
}

export function addMcp(program: Command): void {
  const command = program
    .command('mcp')
    .summary('serve a sandbox to an MCP client')
    .description('Serve one sandbox to an MCP client, on stdin and stdout. No tool can change what these flags set.')
    .option('--key <key>', 'the sandbox (default: a new one, whose files are kept)');
  addSandboxOptions(command)
    .option(
      '--timeout <duration>',
      'for a command that names none, or "never"; the key remembers it (default: never; a long command goes on as a job)',
      parseDuration,
    )
    .action(async () => {
      process.exitCode = await mcp(command.optsWithGlobals());
    });
  addRetentionOptions(command, ['sleepMs']);
}
