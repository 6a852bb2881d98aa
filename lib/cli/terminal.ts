import { spawnSync } from 'node:child_process';
import { finished } from 'node:stream/promises';
import type { Sandbox, SpawnOptions } from '../contract/api.js';
import type { ProcessExit, TerminalSize } from '../contract/processes.js';
import { onAbort, unlessAborted } from '../util/abort.js';

/** Becomes an interactive shell, and takes the saved functions along. */
const INTERACTIVE_SHELL = `for _sk_name in \${BASH_VERSION:+$(compgen -A function)}; do
  case $_sk_name in _sk_*) ;; *) export -f "$_sk_name" ;; esac
done
exec "$_SANDKEEPER_SHELL" -i`;

/** A terminal that nobody has given a size says 0. */
const size = (): TerminalSize => ({ cols: process.stdout.columns || 80, rows: process.stdout.rows || 24 });

/** Returns the function that puts the terminal's modes back. */
function enterRawMode(): () => void {
  // A terminal that has been closed refuses both changes, with an event.
  process.stdin.on('error', () => {}).setRawMode(true);
  // Node's raw mode still turns a line feed into a new line, which moves the cursor of a full-screen program.
  spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
  return () => void process.stdin.setRawMode(false);
}

/** Joins this process's terminal to a command, or else an interactive shell, until that ends or the signal kills it. */
export async function runInTerminal(
  box: Sandbox,
  signal: AbortSignal,
  command = INTERACTIVE_SHELL,
  options: SpawnOptions = {},
): Promise<ProcessExit> {
  const { stdin, stdout } = process;
  const { TERM } = process.env;
  const shell = await box.start(command, {
    ...options,
    pty: size(),
    env: TERM ? { TERM } : {},
    keepBackground: true,
    signal,
  });
  const resize = (): void => void shell.resize(size().cols, size().rows).catch(() => {});
  const restore = enterRawMode();
  // At once, since a second signal ends this process on the spot.
  const stopListening = onAbort(signal, restore);
  try {
    stdin.pipe(shell.stdin);
    shell.stdout.pipe(stdout.on('resize', resize), { end: false });
    // The window may have changed while the sandbox started.
    resize();
    const exit = await shell.exited;
    await unlessAborted(finished(shell.stdout), signal).catch(() => {});
    return exit;
  } finally {
    stdout.off('resize', resize);
    stopListening();
    restore();
    stdin.unpipe().destroy();
  }
}
