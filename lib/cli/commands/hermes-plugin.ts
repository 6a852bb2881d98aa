import { realpathSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { PROTOCOL } from '../../hermes/bridge/protocol.js';
import { resolveHostPath } from '../../options/mounts.js';
import { invalid } from '../../options/schema.js';
import { quote } from '../../util/quote.js';
import type { CommonFlags } from '../options.js';
import { printLine, printWarning } from '../output/print.js';
import { stoppable } from '../stoppable.js';

async function install(packageRoot: URL, flags: CommonFlags & { home?: string }): Promise<void> {
  const [{ homeOfProfile }, { installPlugin }] = await Promise.all([
    import('../../hermes/config/home.js'),
    import('../../hermes/install.js'),
  ]);
  const { home: given, profile, hermes: _, ...others } = flags;
  if (Object.keys(others).length > 0 || (given !== undefined && profile !== undefined))
    throw invalid("hermes-install takes only --home or --profile. The plug-in's settings are in hermes' config.yaml.");
  const named =
    given ?? (profile === undefined ? process.env.HERMES_HOME?.trim() || '~/.hermes' : homeOfProfile(profile));
  if (named === undefined) throw invalid(`hermes has no profile ${profile}. Give its folder with --home.`);
  const home = resolveHostPath(named);
  const program = realpathSync(process.argv[1] ?? '');
  const source = fileURLToPath(new URL('lib/hermes/plugin', packageRoot));
  const folder = await installPlugin(source, home, [process.execPath, program]);

  const hermes = home === resolveHostPath('~/.hermes') ? 'hermes' : `HERMES_HOME=${quote(home)} hermes`;
  printLine(`The plug-in is in ${folder}. It needs hermes 0.20.6 or later. To use it, run these and restart hermes:`);
  printLine(`  ${hermes} plugins enable sandkeeper`);
  printLine(`  ${hermes} config set terminal.backend sandkeeper`);
  printLine(
    "With it, /stop removes the sandbox's container, and /reset also moves its files to the trash. /new keeps both.",
  );
  if (program.includes('/_npx/'))
    printWarning(
      "The plug-in will run the sandkeeper in npx's cache, which may be emptied. Install it with npm -g instead.",
    );
}

async function bridge({ home, protocol }: { home: string; protocol: string }): Promise<number> {
  if (protocol !== String(PROTOCOL))
    throw invalid('The plug-in is from another release. Run `sandkeeper hermes-install` again, and restart hermes.');
  const { serve } = await import('../../hermes/bridge/serve.js');
  return stoppable((stopped) => serve(home, process.stdin, process.stdout, stopped).then(() => 0));
}

export function addHermesPlugin(program: Command, packageRoot: URL): void {
  const installing = program
    .command('hermes-install')
    .summary("install hermes' plug-in")
    .description('Put the plug-in that makes sandkeeper a terminal backend into a hermes home. It changes no setting.')
    .option('--home <path>', "hermes' home (default: $HERMES_HOME or ~/.hermes)")
    .action(() => install(packageRoot, installing.optsWithGlobals()));
  program
    .command('hermes-bridge', { hidden: true })
    .requiredOption('--home <path>')
    .requiredOption('--protocol <number>')
    .action(async (flags) => {
      process.exitCode = await bridge(flags);
    });
}
