import type { ExecStream } from '../../contract/backend.js';
import { onAbort, unlessAborted } from '../../util/abort.js';
import { Capture } from '../capture.js';
import { Unreachable } from '../not-begun.js';
import type { Transport } from '../wire/wire.js';
import { loadAgent } from './binary.js';
import { JOIN } from './programs.js';

/** Far more than any engine prints before our script does. */
const MAX_PREAMBLE_LENGTH = 64 * 1024;
const SAID = /\0sandkeeper (?:ready|needs (\w{1,8}))\n/;

export type Exec = (script: string) => Promise<ExecStream>;

/** What our script has said on stdout; undefined if it ended first. What follows that stays in the stream. */
export function hear(
  { stdout, closed }: ExecStream,
  printed: Capture,
): Promise<{ needs: string | undefined } | undefined> {
  return new Promise((resolve) => {
    let heard = '';
    const listen = (chunk: Buffer): void => {
      heard += chunk.toString('latin1');
      const said = SAID.exec(heard);
      if (!said && heard.length <= MAX_PREAMBLE_LENGTH) return void printed.push(chunk);
      stdout.off('data', listen);
      if (!said) return void resolve(undefined);
      stdout.pause();
      stdout.unshift(Buffer.from(heard.slice(said.index + said[0].length), 'latin1'));
      resolve({ needs: said[1] });
    };
    stdout.on('data', listen);
    void closed.then(() => resolve(undefined));
  });
}

/**
 * Follows a script that has scripts/receive-agent.sh, and sends it the agent if it asks. Unless the agent says that it is
 * ready, the script is over by the time this resolves. `printed` gets all else that it or the engine prints.
 */
export async function attend(
  stream: ExecStream,
  printed: Capture,
  signal: AbortSignal,
): Promise<'ready' | 'sent' | 'ended'> {
  const keep = (chunk: Buffer): void => printed.push(chunk);
  stream.stderr.on('data', keep);
  const stopListening = onAbort(signal, () => stream.kill());
  let isReady = false;
  try {
    const said = await unlessAborted(hear(stream, printed), signal);
    isReady = said !== undefined && said.needs === undefined;
    if (!said?.needs) return isReady ? 'ready' : 'ended';
    const agent = await loadAgent(said.needs);
    stream.stdout.on('data', keep).resume();
    stream.stdin.write(`${agent.length}\n`);
    stream.stdin.end(agent);
    await unlessAborted(stream.closed, signal);
    return 'sent';
  } finally {
    stopListening();
    if (isReady) stream.stderr.off('data', keep).resume();
    else stream.kill();
  }
}

/** The way to the agent that works everywhere. A container that lacks this version's is sent it first. */
export async function throughExec(exec: Exec, signal: AbortSignal, join = JOIN): Promise<Transport> {
  const printed = new Capture(2048);
  for (let tries = 0; tries < 2; tries++) {
    const stream = await exec(join);
    const outcome = await attend(stream, printed, signal);
    if (outcome === 'ready') return stream;
    if (outcome === 'ended') break;
  }
  throw new Unreachable(printed.finish().trim() || 'its shell did not answer');
}
