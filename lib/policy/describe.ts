import type { DestroyReport, LifecycleReport, RestoreReport } from '../contract/results.js';

const CONTAINER = { removed: 'Sandbox removed', kept: 'Sandbox kept', absent: 'No sandbox was running' } as const;
const DATA = {
  kept: ', files kept',
  trashed: ', files moved to the trash',
  deleted: ', files deleted',
  none: '',
} as const;
const INSTALLS = ' Installs in its system folders were discarded.';

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

const ifAny = (count: number, noun: string): string[] => (count === 0 ? [] : [counted(count, noun)]);

/** A lifecycle call's report as a reply to the user: "Stopped 1 command and 2 jobs. Sandbox removed, files moved to the trash." */
export function describeReport(report: LifecycleReport | RestoreReport | DestroyReport): string {
  const killed = [...ifAny(report.commandsKilled, 'command'), ...ifAny(report.jobsKilled, 'job')];
  const stopped = killed.length > 0 ? `Stopped ${killed.join(' and ')}. ` : '';
  const mounted = report.mounted ? ` What is mounted on ${report.mounted.join(', ')} stays as it is.` : '';
  const installs = report.container === 'removed' && report.data === 'kept' ? INSTALLS : '';
  if (!('restored' in report))
    return `${stopped}${CONTAINER[report.container]}${DATA[report.data]}.${installs}${mounted}`;
  if (!report.restored) return `${stopped}The trash held nothing to restore.`;
  const displaced = report.data === 'trashed' ? ' What the sandbox had is in the trash now.' : '';
  return `${stopped}Files restored from the trash.${displaced}`;
}
