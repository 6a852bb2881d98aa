import { expect } from 'vitest';

/** Starts a process, and collects what it prints in `out` and `err`. `shows` waits for a pattern, and forgets up to it. */
export async function talkTo(box, command, options) {
  const process = await box.start(command, options);
  const heard = { process, out: '', err: '', type: (text) => process.stdin.write(text) };
  process.stdout.setEncoding('utf8').on('data', (text) => (heard.out += text));
  process.stderr.setEncoding('utf8').on('data', (text) => (heard.err += text));
  heard.shows = async (pattern) => {
    await expect.poll(() => heard.out).toMatch(pattern);
    const [match] = typeof pattern === 'string' ? [pattern] : heard.out.match(pattern);
    heard.out = heard.out.slice(heard.out.indexOf(match) + match.length);
  };
  return heard;
}

/** Prints the record of each live process, and all that any earlier shell has left, but for those that wait for a command. */
export const LEFT_OF_PROCESSES = `cd "\${_SANDKEEPER_RUN:-/dev/.sandkeeper}"; grep -lx ours channel.*/busy 2>/dev/null
  for p in /proc/[0-9]*; do
    [ ! -e $p/fd/6 ] && tr '\\0' '\\n' <$p/environ | grep '^_SANDKEEPER_COMMAND=' | grep -qvF "$_SANDKEEPER_COMMAND" &&
      tr '\\0' ' ' <$p/cmdline
  done 2>/dev/null`;

export const expectNothingLeft = (box) =>
  expect.poll(async () => (await box.exec(LEFT_OF_PROCESSES, { shell: false })).stdout).toBe('');

export const PTY = { pty: { cols: 80, rows: 24 } };
export const exitedWith = (exitCode) => ({ outcome: 'exited', exitCode });
export const INTERRUPTED = { outcome: 'interrupted', exitCode: null };
