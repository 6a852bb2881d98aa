import { join } from 'node:path';
import { type Command, Option } from 'commander';
import {
  asHermesLabel,
  clientOf,
  hermesProfileOf,
  judgeContainers,
  observeContainers,
  removeContainers,
} from '../../hermes/clean/containers.js';
import { judgeFolders, spareMounted } from '../../hermes/clean/folders.js';
import { configuredMounters } from '../../hermes/clean/mounts.js';
import { HermesTrash } from '../../hermes/clean/trash.js';
import type { HermesHome } from '../../hermes/config/home.js';
import { resolveHostPath } from '../../options/mounts.js';
import { invalid, text } from '../../options/schema.js';
import { anyName } from '../../options/supervisor.js';
import { keepingAlive } from '../../util/timing.js';
import { parseDuration } from '../duration-flag.js';
import { type CommonFlags, jsonOption } from '../options.js';
import { type CleanReport, printReport } from '../output/clean-report.js';
import { printJson, printLine, printWarning } from '../output/print.js';

const MIN_AGE_MS = 120_000;
const TRASH_AFTER_MS = 30 * 24 * 3_600_000;

interface Flags extends CommonFlags {
  yes?: boolean;
  running?: boolean;
  olderThan?: number;
  trashAfter?: number;
  restore?: string;
  json?: boolean;
}

interface Target {
  home: HermesHome;
  profile: string;
  stateDir: string;
  /** Where hermes keeps its task folders. */
  root: string;
}

async function openHome(profile: string | undefined): Promise<HermesHome> {
  // Other commands should not pay for the YAML parser.
  const { HermesHome, homeOfProfile } = await import('../../hermes/config/home.js');
  return HermesHome.open({ home: homeOfProfile(profile) }, printWarning);
}

function binaryFor({ backend, binary }: Flags, home: HermesHome): string | undefined {
  if (backend && backend !== 'docker' && backend !== 'podman')
    throw invalid(`hermes leaves its containers on Docker or Podman. Drop --backend ${backend}.`);
  return binary ?? (backend === 'podman' ? backend : home.binary);
}

async function clean(flags: Flags, { home, profile, stateDir, root }: Target): Promise<CleanReport> {
  const client = clientOf(binaryFor(flags, home));
  const applied = flags.yes === true;
  const olderThanMs = flags.olderThan ?? Math.max(2 * home.idleMs, MIN_AGE_MS);
  const dataMs = flags.trashAfter ?? TRASH_AFTER_MS;
  const configured = await configuredMounters(home);
  const { image } = home;

  const all = await observeContainers(client);
  const label = asHermesLabel(profile);
  const ours = all.filter((container) => hermesProfileOf(container) === label);
  const containers = await judgeContainers(client, ours, { olderThanMs, running: flags.running === true });
  const going = new Set(containers.filter(({ action }) => action === 'remove').map(({ id }) => id));
  const staying = all.filter(({ id }) => !going.has(id));
  const folders = await judgeFolders(root, [...staying, ...configured], dataMs);
  const trash = new HermesTrash(stateDir, profile);
  trash.flagOtherDisks(folders);

  if (applied) await removeContainers(client, containers, ours);
  if (applied && folders.some(({ action }) => action === 'trash')) {
    spareMounted(folders, await observeContainers(client));
    trash.take(folders, image);
  }

  const others = new Map<string, number>();
  for (const name of all.map(hermesProfileOf)) {
    if (name !== undefined && name !== label) others.set(name, (others.get(name) ?? 0) + 1);
  }
  return { profile, stateDir, applied, containers, folders, otherProfiles: Object.fromEntries(others) };
}

async function run(flags: Flags): Promise<void> {
  const home = await openHome(flags.profile);
  const target: Target = {
    home,
    profile: anyName(flags.profile ?? home.profile, '--profile'),
    stateDir: resolveHostPath(text(flags.stateDir ?? home.stateDir, '--state-dir')),
    root: join(home.sandboxDir, 'docker'),
  };
  if (flags.restore !== undefined) {
    const path = await new HermesTrash(target.stateDir, target.profile).restore(flags.restore, target.root);
    return flags.json ? printJson({ task: flags.restore, path }) : printLine(`Restored ${path}.`);
  }
  const report = await clean(flags, target);
  if (flags.json) printJson(report);
  else printReport(report);
  const failures = [...report.containers, ...report.folders].filter(({ action }) => action === 'failed');
  if (!report.applied || failures.length === 0) return;
  for (const row of failures) printWarning(`${'path' in row ? row.path : row.name} was not cleaned: ${row.reason}`);
  process.exitCode = 1;
}

export function addHermesClean(program: Command): void {
  const command = program
    .command('hermes-clean')
    .summary('list and clean the containers and folders that hermes left behind')
    .description(
      "List the containers and data folders that hermes left behind. With --yes, remove this profile's stopped containers, and move unused folders to the trash. It always reads hermes' configuration.",
    )
    .option('--yes', 'do it; without this, nothing changes')
    .option(
      '--older-than <duration>',
      'the age from which a container goes, such as 0s, 10m or 7d (default: twice lifetime_seconds, at least 120s)',
      parseDuration,
    )
    .option('--running', 'take running and paused containers too')
    .addOption(
      new Option('--restore <task>', "move a task's folder back from the trash").conflicts([
        'running',
        'olderThan',
        'trashAfter',
      ]),
    )
    .option('--trash-after <duration>', 'unused folders move to the trash (default: 30d)', parseDuration)
    .addOption(jsonOption())
    .action((): Promise<void> => keepingAlive(run(command.optsWithGlobals<Flags>())));
}
