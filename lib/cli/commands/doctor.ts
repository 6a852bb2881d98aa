import type { Command } from 'commander';
import type { Diagnosis } from '../../contract/backend.js';
import { failure } from '../../policy/diagnosis.js';
import { mcpClientConfig } from '../mcp-client-config.js';
import { type CommonFlags, jsonOption, loadOptions, withSupervisor } from '../options.js';
import { type Cell, printJson, printLine, printTable } from '../output/print.js';
import { addRuleOptions, type RuleFlags, rulesFrom } from '../rule-flags.js';

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red' } as const;

interface Flags extends CommonFlags, RuleFlags {
  proxyUrl?: string;
  caCert?: string;
  json?: boolean;
}

async function examine({ proxyUrl, caCert, ...flags }: Flags): Promise<Diagnosis[]> {
  const egress = proxyUrl && caCert ? { proxyUrl, caCertPath: caCert } : undefined;
  return withSupervisor(await loadOptions(flags), (supervisor) =>
    supervisor.diagnose({ network: rulesFrom(flags), egress }),
  );
}

function rowsOf({ check, status, detail, fix }: Diagnosis): Cell[][] {
  const row = [check, { text: status, colour: COLOURS[status] }, detail];
  return fix ? [row, ['', '', `Fix: ${fix}`]] : [row];
}

async function doctor(flags: Flags): Promise<void> {
  const found = await examine(flags).catch((error) => [failure('configuration', error)]);
  if (flags.json) printJson(found);
  else printTable(['CHECK', 'STATUS', 'DETAIL'], found.flatMap(rowsOf));
  if (found.some(({ status }) => status === 'failed')) process.exitCode = 1;
  else if (!flags.json) {
    printLine();
    printLine('For an MCP client, which does not pass on the variables of your shell:');
    printJson(mcpClientConfig(flags));
  }
}

export function addDoctor(program: Command): void {
  const command: Command = program
    .command('doctor')
    .summary('check the engine, the state directory and the network')
    .description('Check that sandboxes can run here, and say how to mend what fails. Changes nothing.')
    .option('--proxy-url <url>', "the host's egress.proxyUrl")
    .option('--ca-cert <path>', "the host's egress.caCertPath")
    .addOption(jsonOption())
    .action(() => {
      const flags = command.optsWithGlobals<Flags>();
      if (!flags.proxyUrl !== !flags.caCert) command.error('error: give both --proxy-url and --ca-cert, or neither');
      return doctor(flags);
    });
  addRuleOptions(command);
}
