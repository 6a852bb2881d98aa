import { randomBytes } from 'node:crypto';
import { PassThrough, type Readable } from 'node:stream';
import type { ExecStream } from '../contract/backend.js';
import { END_OF_TEXT } from './programs.js';
import { quote } from './quoting.js';
import { PLACES } from './scripts.generated.js';

const MAX_PREAMBLE_BYTES = 64 * 1024;
const MAX_COMPLAINT_LENGTH = 2048;

/**
 * One of our scripts, on an exec of its own. Once it has begun, its stdin, stdout and stderr are the caller's.
 * It must hold both outputs open while it reads: on Kubernetes, containerd ends an exec's input when either one closes.
 */
export interface SideProgram {
  /** A byte string for /bin/sh, which has scripts/places.sh. It travels on stdin, so it may hold secrets. */
  program: string;
  asRoot?: boolean;
}

/**
 * A backend may throw away output that nobody is reading when the process ends. These outputs keep it for their reader,
 * however late or slow, so they may end after `closed`. One that is not read holds the process back. `kill` destroys both.
 */
export function keepingOutput(stream: ExecStream): ExecStream {
  const kept = (from: Readable): Readable => {
    const to = new PassThrough().on('error', () => {});
    from.once('close', () => to.end());
    return from.pipe(to);
  };
  const [stdout, stderr] = [kept(stream.stdout), kept(stream.stderr)];
  const kill = (): void => {
    stream.kill();
    stdout.destroy();
    stderr.destroy();
  };
  return { stdin: stream.stdin, stdout, stderr, closed: stream.closed, kill };
}

/**
 * Sends a program to an exec that runs BOOTSTRAP, unless the name is another container's by now.
 * Resolves to undefined once it has begun, or else to what was printed instead.
 */
export async function begin(stream: ExecStream, container: string, program: string): Promise<string | undefined> {
  const greeting = randomBytes(8).toString('hex');
  const lines = [
    `case \${_SANDKEEPER_CONTAINER-} in ${quote(container)}*) ;; *) exit 1 ;; esac`,
    PLACES,
    `printf ${greeting}; printf ${greeting} >&2`,
    // The outputs share one connection. Were the program to fill one, the greeting on the other might never get through.
    'read -r _ || exit',
    // The empty quotes keep a line of a user's text from ending the program early.
    `eval ${quote(program).replaceAll('\n', `\n''`)}`,
    END_OF_TEXT,
  ];
  stream.stdin.write(`${lines.join('\n')}\n`, 'latin1');
  // An engine's client may print warnings first, which are no output of the program's.
  const heard = await Promise.all([stream.stdout, stream.stderr].map((from) => readUpTo(greeting, from)));
  if (!heard.includes(undefined)) return heard.join('').slice(-MAX_COMPLAINT_LENGTH).trim();
  stream.stdin.write('\n');
  return undefined;
}

/** Undefined once the greeting has come; what follows it stays in the stream. Otherwise, what came instead. */
function readUpTo(greeting: string, from: Readable): Promise<string | undefined> {
  return new Promise((resolve) => {
    let heard = Buffer.alloc(0);
    const finish = (result: string | undefined): void => {
      from.off('readable', read).off('close', giveUp);
      resolve(result);
    };
    const giveUp = (): void => finish(heard.toString());
    const read = (): void => {
      for (let bytes: Buffer | null = from.read(); bytes; bytes = from.read()) {
        heard = Buffer.concat([heard, bytes]);
        const at = heard.indexOf(greeting);
        if (at >= 0) {
          from.unshift(heard.subarray(at + greeting.length));
          return void finish(undefined);
        }
        if (heard.length > MAX_PREAMBLE_BYTES) return void giveUp();
      }
    };
    if (from.readable) from.on('readable', read).on('close', giveUp);
    else giveUp();
  });
}
