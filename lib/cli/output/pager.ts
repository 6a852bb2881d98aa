import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import which from 'which';
import { spawn } from '../../host/spawn.js';
import { run } from '../../host/subprocess.js';
import { NEVER } from '../../util/abort.js';
import { keepingAlive } from '../../util/timing.js';
import { isTerminal } from './print.js';

const PIECE_LENGTH = 64 * 1024;

function* inPieces(lines: Iterable<string>): Generator<string> {
  let piece = '';
  for (const line of lines) {
    piece += line;
    if (piece.length < PIECE_LENGTH) continue;
    yield piece;
    piece = '';
  }
  yield piece;
}

/** The one that git would use outside any repository. Undefined if that is none, or is not installed. */
async function pagerCommand(): Promise<string | undefined> {
  const { stdout } = await keepingAlive(run({ file: 'git', args: ['var', 'GIT_PAGER'], cwd: '/' }, NEVER));
  const pager = stdout.trim();
  const isMissing = /^[\w./-]+$/.test(pager) && !which.sync(pager, { nothrow: true });
  return pager === '' || pager === 'cat' || isMissing ? undefined : pager;
}

export async function page(lines: Iterable<string>, mayPage: boolean): Promise<void> {
  const pager = mayPage && isTerminal(process.stdout) ? await pagerCommand() : undefined;
  const text = Readable.from(inPieces(lines));
  // A reader that has seen enough is no failure.
  if (!pager) return pipeline(text, process.stdout, { end: false }).catch(() => {});
  const command = { file: '/bin/sh', args: ['-c', pager], env: { LESS: 'FRX', LV: '-c', ...process.env } };
  // Ctrl-C is the pager's, which would be left with the terminal if this process ended.
  const ignore = (): void => {};
  process.on('SIGINT', ignore);
  await spawn(command, { stdout: 'inherit', stderr: 'inherit' }, {}, async (child) => {
    await Promise.all([pipeline(text, child.stdin).catch(() => {}), child]);
  }).finally(() => process.off('SIGINT', ignore));
}
