// `stop`, `reset` and `destroy` for several keys.
import { createInterface } from 'node:readline';
import PQueue from 'p-queue';
import stringWidth from 'string-width';
import type { Supervisor } from '../contract/api.js';
import { codeOf, messageOf } from '../contract/errors.js';
import type { DestroyReport, LifecycleReport } from '../contract/results.js';
import { counted, describeReport } from '../policy/describe.js';
import { printable, printError, printJson, printLine, printNote, showProgress } from './output/print.js';
import { withProgress } from './output/progress.js';

const KEYS_AT_ONCE = 8;
const MOST_NAMED = 10;
const MOST_KEY_COLUMNS = 40;

export type Removal = 'stop' | 'reset' | 'destroy';
export type Outcome = { key: string } & (
  | LifecycleReport
  | DestroyReport
  | { error: { code: string | undefined; message: string } }
);

export const DOING = { stop: 'Stopping', reset: 'Resetting', destroy: 'Destroying', restore: 'Restoring' } as const;

/** Only those of which the call has something to take, so that it counts as no use of the others. */
export async function keysWith(prefix: string, call: Removal, supervisor: Supervisor): Promise<string[]> {
  const keys = (await supervisor.keys()).filter((key) => key.startsWith(prefix));
  if (call === 'destroy') return keys;
  const rows = (await supervisor.list()).filter(({ container }) => call === 'reset' || container !== null);
  const listed = new Set(rows.map(({ key }) => key));
  return keys.filter((key) => listed.has(key));
}

/** Asks on the terminal. The end of the input, Ctrl-C included, is a no. */
export async function confirmsDestroying(keys: readonly string[]): Promise<boolean> {
  const named = keys.slice(0, MOST_NAMED).join(', ') + (keys.length > MOST_NAMED ? ' and more' : '');
  printNote(`This deletes the files, snapshots and trash of ${counted(keys.length, 'key')} for good: ${named}.`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.once('close', () => resolve('')).question('Go on? [y/N] ', resolve);
  });
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** One failure stops no other key. Each line is printed as its key ends, so it is there even if the rest is cut short. */
export async function callOnEach(
  keys: readonly string[],
  call: Removal,
  supervisor: Supervisor,
  asJson: boolean,
): Promise<Outcome[]> {
  // A bad key is found before anything is done.
  const boxes = keys.map((key) => ({ key, box: supervisor.sandbox(key) }));
  const widthOf = (key: string): number => Math.min(stringWidth(printable(key)), MOST_KEY_COLUMNS);
  const width = keys.reduce((most, key) => Math.max(most, widthOf(key)), 0);
  let done = 0;
  const tasks = boxes.map(({ key, box }) => async (): Promise<Outcome> => {
    try {
      const report = await box[call]();
      showProgress();
      if (!asJson) printLine(`${key}${' '.repeat(width - widthOf(key))}  ${describeReport(report)}`);
      return { key, ...report };
    } catch (error) {
      printError(`${key}: ${messageOf(error)}`);
      process.exitCode = 1;
      return { key, error: { code: codeOf(error), message: messageOf(error) } };
    } finally {
      done++;
    }
  });
  const progress = (): string => `${DOING[call]} ${counted(keys.length, 'key')}: ${done} done`;
  const outcomes = await withProgress(progress, () => new PQueue({ concurrency: KEYS_AT_ONCE }).addAll(tasks));
  if (asJson) printJson(outcomes);
  return outcomes;
}
