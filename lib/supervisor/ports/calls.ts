import type { Duplex } from 'node:stream';
import { SandboxError } from '../../contract/errors.js';
import type { Ports } from '../../contract/ports.js';
import type { PortLink } from '../../link/ports/ports.js';
import { waitOptions } from '../../options/call.js';
import { forwardOptions, sandboxPort } from '../../options/ports.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { formatDuration } from '../../util/durations.js';
import { pause, within } from '../../util/timing.js';
import { inSandbox, type Reach } from '../key/reach.js';
import type { Access } from '../settings/want.js';
import { openForward } from './forward.js';

const DEFAULT_WAIT_MS = 60_000;
const pollDelay = backoff(10, 250, 1.5);
/** What a look may take, however little of the wait is left. */
const LOOK_MS = 2000;

/**
 * Takes its place in the key's order only to reach the agent, so that a slow port delays no other call.
 * It counts as use until the task has settled, and then until what `lasts` gives has.
 */
async function withPorts<T>(
  reach: Reach,
  access: Access,
  task: (ports: PortLink) => Promise<T>,
  lasts?: (value: T) => Promise<unknown>,
): Promise<T> {
  const opened = await reach.worker().open(access, async ({ link }, signal) => {
    await link.ports.check(signal);
    const result = task(link.ports);
    return { result, ended: result.then(lasts, () => {}) };
  });
  // The access creates a container or throws, so the task always runs.
  return opened?.result as Promise<T>;
}

const closingOf = (socket: Duplex): Promise<unknown> =>
  new Promise((resolve) => (socket.closed ? resolve(undefined) : socket.once('close', resolve)));

const connect = (reach: Reach, access: Access, port: number): Promise<Duplex> =>
  withPorts(reach, access, (ports) => ports.connect(port), closingOf);

async function awaitServer(ports: PortLink, port: number, timeoutMs: number, signal: AbortSignal): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  const leftMs = (): number => deadline - performance.now();
  for (let looks = 1; ; looks++) {
    if (await unlessAborted(within(Math.max(leftMs(), LOOK_MS), ports.isListening(port)), signal)) return;
    if (leftMs() <= 0) break;
    await pause(Math.min(pollDelay(looks), leftMs()), signal);
  }
  const advice = "Check the server's logs, and that it listens on 127.0.0.1, ::1 or every address.";
  const message = `Nothing listened on port ${port} in the sandbox within ${formatDuration(timeoutMs)} (timeoutMs). ${advice}`;
  throw new SandboxError('PORT_ERROR', message);
}

export function portsOf(reach: Reach): Ports {
  return {
    async wait(port, options) {
      sandboxPort(port, 'port');
      const { timeoutMs = DEFAULT_WAIT_MS, signal = NEVER } = waitOptions(options, 'options');
      try {
        signal.throwIfAborted();
        const waited = withPorts(reach, reach.access, (ports) => awaitServer(ports, port, timeoutMs, signal));
        await unlessAborted(waited, signal);
      } catch (cause) {
        if (!signal.aborted) throw cause;
        throw new SandboxError('PORT_ERROR', `The wait for port ${port} was aborted by its signal.`, { cause });
      }
    },

    connect: async (port) => connect(reach, reach.access, sandboxPort(port, 'port')),

    async forward(port, options) {
      const { context, key, access } = reach;
      sandboxPort(port, 'port');
      const given = { host: '127.0.0.1', port: 0, ...forwardOptions(options, 'options') };
      // Whoever can reach the forward may wake the sandbox, but never create or replace it.
      const existing: Access = { ...access, settings: 'as-they-are', ifAbsent: 'refuse' };
      return inSandbox(reach, async ({ link }, signal) => {
        await link.ports.check(signal);
        const opened = await openForward(context, { key, ...given, connect: () => connect(reach, existing, port) });
        if (signal.aborted) await opened.close();
        return opened;
      });
    },
  };
}
