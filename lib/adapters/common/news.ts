import type { ExecResult, Refusal, Sandbox } from '../../index.js';
import { within } from '../../util/timing.js';

const MOST_REFUSALS = 10;
const LONGEST_WAIT_MS = 2000;

const RECREATED = {
  new: 'This is a new container: earlier processes, variables and installed packages are gone.',
  snapshot:
    'The sandbox was put back to a snapshot: its files, installed packages and saved shell state are as they were then. Earlier processes have ended.',
  restarted:
    'The sandbox was restarted: earlier processes have ended, and files that were only in memory are gone. Installed packages are still there.',
};

export type News = Partial<Pick<ExecResult, 'recreatedAs' | 'refused'>>;

/** The sandbox gives each piece of news once, to whichever command is next. That may be one that the model never sees. */
const untold = new WeakMap<Sandbox, { recreatedAs: ExecResult['recreatedAs']; refused: Refusal[] }>();

/** Keeps the news of a result for `takeNews`. */
export function keepNews<T extends News>(box: Sandbox, result: T): T {
  const kept = untold.get(box);
  const refused = [...(kept?.refused ?? []), ...(result.refused ?? [])].slice(0, MOST_REFUSALS + 1);
  untold.set(box, { recreatedAs: result.recreatedAs ?? kept?.recreatedAs ?? null, refused });
  return result;
}

export function takeNews(box: Sandbox): string[] {
  const { recreatedAs, refused = [] } = untold.get(box) ?? {};
  untold.delete(box);
  const refusals = refused.slice(0, MOST_REFUSALS).map(({ reason }) => {
    return `The network settings, which only the user can change, refused a connection: ${reason.replace(/\.?$/, '.')}`;
  });
  if (refused.length > MOST_REFUSALS) refusals.push('The network settings refused other hosts too.');
  return [...(recreatedAs ? [RECREATED[recreatedAs]] : []), ...new Set(refusals)];
}

/** A process does not say that its container is new, so a command that does nothing asks. Never rejects. */
export async function fetchNews(box: Sandbox): Promise<void> {
  const asking = box.exec(':', { shell: false }).then((result) => keepNews(box, result));
  // In a busy sandbox the answer comes late, and is told with a later command.
  await within(LONGEST_WAIT_MS, asking).catch(() => {});
}
