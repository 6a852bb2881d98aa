import { READ_WORKDIR } from '../hosted/programs.js';
import type { Access, Channel, OnBytes } from '../hosted/provider.js';
import type { Api } from './api.js';
import type { Process, Sandbox } from './sdk.js';

const MOST_PRINTED_BYTES = 1000;
/** A script whose input never ends would keep the sandbox awake. */
const SCRIPT_MS = 120_000;
const PIECE_BYTES = 512 * 1024;

/** The SDK itself takes up a stream where it broke off. */
function channelOf({ stdin, stdout }: Process, onBytes: OnBytes): Channel {
  const [writer, reader] = [stdin.getWriter(), stdout.getReader()];
  const waiting: Buffer[] = [];
  let writing = Promise.resolve();
  const stopReading = (): Promise<void> => reader.cancel().catch(() => {});
  // Each write is a call of its own, so all that waits goes in one.
  const flush = async (): Promise<void> => {
    if (waiting.length > 0) await writer.write(Buffer.concat(waiting.splice(0)));
  };
  const read = async (): Promise<'exited'> => {
    for (let next = await reader.read(); !next.done; next = await reader.read()) onBytes(Buffer.from(next.value));
    return 'exited';
  };
  return {
    send(bytes) {
      waiting.push(bytes);
      writing = writing.then(flush).catch(stopReading);
    },
    ended: read().catch(() => 'dropped'),
    close: () => writing.then(() => writer.close()).then(stopReading, stopReading),
  };
}

async function runWith({ stdin, stdout }: Process, input: Buffer | undefined): Promise<string> {
  if (input) {
    const writer = stdin.getWriter();
    for (let start = 0; start < input.length; start += PIECE_BYTES)
      await writer.write(input.subarray(start, start + PIECE_BYTES));
    await writer.close();
  }
  let printed = Buffer.alloc(0);
  for await (const bytes of stdout) {
    printed = Buffer.concat([printed, bytes]);
    if (printed.length > MOST_PRINTED_BYTES) break;
  }
  return printed.toString('utf8', 0, MOST_PRINTED_BYTES);
}

export function accessTo(api: Api, sandbox: Sandbox): Access {
  const start = (script: string, timeoutMs?: number): Promise<Process> =>
    sandbox.exec(['/bin/sh', '-c', `exec 2>&1\n${script}`], { mode: 'binary', stderr: 'ignore', timeoutMs });
  const run = (script: string, signal: AbortSignal, input?: Buffer): Promise<string> =>
    api.call(signal, async () => runWith(await start(script, SCRIPT_MS), input));
  return {
    preamble: `${READ_WORKDIR}\n`,
    open: async (line, onBytes, signal) => channelOf(await api.call(signal, () => start(line)), onBytes),
    run,
    put: async (path, bytes, signal) => void (await run(`PATH=/usr/bin:/bin:$PATH cat >${path}`, signal, bytes)),
    release: () => sandbox.detach(),
  };
}
