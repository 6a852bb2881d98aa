import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import type { SandboxOptions } from '../../contract/spec.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { invalid } from '../../options/schema.js';
import { SandboxSupervisor } from '../../supervisor/supervisor.js';
import { formatDuration } from '../../util/durations.js';
import { parseDuration } from '../duration-flag.js';
import { serve } from '../mcp-connection.js';
import { closing } from '../options.js';
import { addRetentionOptions } from '../retention.js';
import { addSandboxOptions, givesSettings, optionsFor, type SandboxFlags } from '../sandbox-flags.js';
import { stoppable } from '../stoppable.js';

interface McpFlags extends SandboxFlags {
  key?: string;
  mount?: string[];
  timeout?: number;
}

/** With no key nobody could find it again, so nothing of it may outlive this process, however that ends. */
const THROWAWAY: SandboxOptions = { lifetime: 'session', workspace: 'memory' };

async function mcp(flags: McpFlags): Promise<number> {
  if (flags.timeout === 0) throw invalid('--timeout must be above 0. For no limit, write "never".');
  const options = await optionsFor(flags);
  const settings: SandboxOptions = {
    ...(flags.key === undefined && THROWAWAY),
    ...(flags.mount && { mounts: [...(options.sandbox?.mounts ?? []), ...flags.mount] }),
    ...(flags.timeout && { timeoutMs: flags.timeout }),
  };
  // Letting go of a throwaway sandbox would delete its files while the user is at lunch.
  const retention = { ...options.retention, ...(flags.key === undefined && { idleMs: Infinity }) };
  return stoppable((stopped) =>
    closing(new SandboxSupervisor({ ...options, retention }), async (supervisor) => {
      const box = supervisor.sandbox(flags.key ?? `mcp-${randomUUID()}`, settings);
      await serve(givesSettings(flags) || flags.mount || flags.key === undefined ? box : box.asItIs(), stopped);
      return 0;
    }),
  );
}

export function addMcp(program: Command): void {
  const command = program
    .command('mcp')
    .summary('serve a sandbox to an MCP client')
    .description('Serve one sandbox to an MCP client, on stdin and stdout. No tool can change what these flags set.')
    .option('--key <key>', 'a sandbox that lasts between sessions (default: a new one, which goes with the client)');
  addSandboxOptions(command)
    .option(
      '--mount <source:target[:ro]>',
      'show a folder of this machine in the sandbox; may be repeated',
      (mount: string, others: string[] = []) => [...others, mount],
    )
    .option(
      '--timeout <duration>',
      `for a command that names none, or "never" (default: ${formatDuration(DEFAULT_SPEC.timeoutMs)})`,
      parseDuration,
    )
    .action(async () => {
      process.exitCode = await mcp(command.optsWithGlobals());
    });
  addRetentionOptions(command, ['sleepMs']);
}
