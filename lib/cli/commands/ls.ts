import type { Command } from 'commander';
import type { SandboxInfo } from '../../contract/results.js';
import { formatDiskUse } from '../../host/disk-use.js';
import { formatAge } from '../../util/durations.js';
import { type CommonFlags, jsonOption, loadOptions, type Options, withSupervisor } from '../options.js';
import { type Cell, type Colour, printJson, printLine, printTable, printWarning } from '../output/print.js';
import { withProgress } from '../output/progress.js';
import { allProfiles, isUnusedProfile } from '../profiles.js';
import { addRetentionOptions } from '../retention.js';

const HEADINGS = ['KEY', 'STATE', 'HOLDERS', 'LAST USE', 'DISK', 'NEXT'];
const STATE_COLOURS: Partial<Record<SandboxInfo['state'], Colour>> = {
  running: 'green',
  absent: 'dim',
  unknown: 'red',
};

interface Flags extends CommonFlags {
  allProfiles?: boolean;
  json?: boolean;
}

async function listProfile(options: Options): Promise<SandboxInfo[]> {
  if (await isUnusedProfile(options)) return [];
  return withSupervisor(options, async (supervisor) => {
    const sandboxes = await withProgress(
      () => 'Counting what each key takes',
      () => supervisor.list({ disk: true }),
    );
    const found = sandboxes.some(({ state }) => state === 'absent') ? await supervisor.diagnose({ only: 'state' }) : [];
    for (const { check, detail, fix } of found) if (check === 'containers') printWarning(`${detail} ${fix}`);
    return sandboxes;
  });
}

function describeNext(next: SandboxInfo['next'], now: number): string {
  if (!next) return '-';
  if (next.at === null) return `${next.action}: ${next.reason}`;
  return `${next.action} ${next.at > now ? `in ${formatAge(next.at - now)}` : 'at the next sweep'}: ${next.reason}`;
}

function cellsOf(row: SandboxInfo, now: number): Cell[] {
  return [
    row.key,
    { text: row.state, colour: STATE_COLOURS[row.state] ?? 'yellow' },
    row.holders.length > 0 ? `pid ${row.holders.map(({ pid }) => pid).join(', ')}` : '-',
    row.lastUsedAt === null ? '-' : `${formatAge(now - row.lastUsedAt)} ago`,
    row.disk ? formatDiskUse(row.disk) : '-',
    describeNext(row.next, now),
  ];
}

async function ls(flags: Flags): Promise<void> {
  const options = await loadOptions(flags);
  const rows: SandboxInfo[] = [];
  for (const profile of flags.allProfiles ? await allProfiles(options) : [options.profile]) {
    rows.push(...(await listProfile({ ...options, profile })));
  }
  if (flags.json) return printJson(rows);
  if (rows.length === 0) return printLine('No sandboxes.');
  const now = Date.now();
  const anyOutdated = rows.some(({ outdated }) => outdated.length > 0);
  printTable(
    [...(flags.allProfiles ? ['PROFILE'] : []), ...HEADINGS, ...(anyOutdated ? ['OUTDATED'] : [])],
    rows.map((row): Cell[] => [
      ...(flags.allProfiles ? [row.profile] : []),
      ...cellsOf(row, now),
      ...(anyOutdated ? [row.outdated.join(', ') || '-'] : []),
    ]),
  );
  const unenforced = new Set(rows.flatMap((row) => row.unenforced));
  if (unenforced.size > 0)
    printWarning(`The engine does not enforce ${[...unenforced].join(', ')}. \`sandkeeper doctor\` says why.`);
}

export function addLs(program: Command): void {
  const command = program
    .command('ls')
    .summary('list the sandboxes')
    .description('List the sandboxes, and what happens to each if nobody uses it.')
    .option('--all-profiles', 'every profile of the state directory')
    .addOption(jsonOption())
    .action(() => ls(command.optsWithGlobals()));
  addRetentionOptions(command);
}
