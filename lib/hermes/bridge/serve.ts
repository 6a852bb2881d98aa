import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { messageOf } from '../../contract/errors.js';
import { onAbort } from '../../util/abort.js';
import { parseJson } from '../../util/json.js';
import type { Call, Reply, Request } from './protocol.js';
import { Tasks } from './tasks.js';

/** Serves the plug-in until its input ends, as it does however hermes ends. */
export async function serve(home: string, input: Readable, output: Writable, stopped: AbortSignal): Promise<void> {
  const send = (reply: Reply): void => void output.write(`${JSON.stringify(reply)}\n`);
  const inFlight = new Map<number, AbortController>();
  const removals = new Set<Promise<void>>();
  let opening: Promise<Tasks> | undefined;

  async function answer(id: number, call: Call): Promise<void> {
    const controller = new AbortController();
    inFlight.set(id, controller);
    try {
      opening ??= Tasks.open(home, send);
      const tasks = await opening.catch((error: unknown) => {
        // The user may mend the configuration.
        opening = undefined;
        throw error;
      });
      send({ id, result: await tasks.perform(call, controller.signal) });
    } catch (error) {
      send({ id, error: messageOf(error) });
    } finally {
      inFlight.delete(id);
    }
  }

  const lines = createInterface({ input });
  lines.on('line', (line) => {
    const request = parse(line);
    if (request === undefined) return lines.close();
    if (request.call === 'cancel') return inFlight.get(request.id)?.abort();
    const answering = answer(request.id, request);
    if (request.call !== 'stop' && request.call !== 'reset') return;
    removals.add(answering);
    void answering.then(() => removals.delete(answering));
  });
  const closed = once(lines, 'close').catch(() => {});
  onAbort(stopped, () => lines.close());
  await closed;

  input.destroy();
  for (const controller of inFlight.values()) controller.abort();
  // A /stop or a /reset that came just before hermes' end still counts.
  await Promise.all(removals);
  await (await opening?.catch(() => undefined))?.close();
}

/** A hermes that is killed may leave half a line. */
const parse = (line: string): Request | undefined => parseJson(line) as Request | undefined;
