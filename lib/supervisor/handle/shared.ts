import { SandboxError } from '../../contract/errors.js';
import type { Attachment, SharedProcesses } from '../../contract/shared.js';
import { Unreachable } from '../../link/not-begun.js';
import { MAX_LABEL_BYTES, type SharedLink } from '../../link/shared.js';
import { bytes } from '../../options/call.js';
import { inputOptions, sharedOptions, signalNumber, terminalSide } from '../../options/process.js';
import { count, invalid } from '../../options/schema.js';
import { NEVER } from '../../util/abort.js';
import { inSandbox, type Reach } from '../key/reach.js';
import { refusalsOf } from '../network/refusals.js';
import type { Held } from '../shared/held.js';
import { draftRequest } from './request.js';
import { traceCommand } from './tracing.js';

/** The agent counts in nanoseconds, which run out at 292 years. */
const LONGEST_TIMEOUT_MS = 2 ** 42;

/** An attachment counts as use, as a live process does. */
async function attachment(
  { access, worker }: Reach,
  open: (held: Held, signal: AbortSignal) => Promise<Attachment>,
): Promise<Attachment> {
  const opened = await worker().open(access, async (held, signal) => {
    const opening = open(held, signal);
    const exited = refusalsOf(held.link)
      .during(async () => (await opening).exited)
      .then(({ refused, ...exit }) => (refused.length > 0 ? { ...exit, refused } : exit));
    exited.catch(() => {});
    return { attached: { ...(await opening), exited }, ended: exited };
  });
  // The access creates a container or throws, so the task always runs.
  return opened?.attached as Attachment;
}

/** For what waits on a process, and so must hold up no other call on the key. */
async function beside({ access, worker }: Reach, task: (shared: SharedLink) => Promise<void>): Promise<void> {
  const opened = await worker().open(access, async ({ link }) => ({ ended: task(link.shared) }));
  await opened?.ended.catch((error) => Promise.reject(error instanceof Unreachable ? error.explain() : error));
}

export function sharedOf(reach: Reach): SharedProcesses {
  return {
    async start(command, options) {
      const { pty, stdin, timeoutMs = Infinity, label = '', ...given } = sharedOptions(options, 'options');
      if (Buffer.byteLength(label) > MAX_LABEL_BYTES) throw invalid('options.label is over 16 KiB. Shorten it.');
      const draft = draftRequest(reach, command, given);
      const own = {
        terminal: pty,
        hasInput: stdin,
        label,
        timeoutMs: Math.ceil(Math.min(timeoutMs, LONGEST_TIMEOUT_MS)),
      };
      const start = (): Promise<Attachment> =>
        attachment(reach, (held, signal) => held.link.shared.start({ ...draft.complete(held), ...own }, signal));
      return traceCommand(reach, 'start', draft.request, () => undefined, start);
    },
    list: async () => inSandbox(reach, ({ link }, signal) => link.shared.list(signal)),
    async attach(pid) {
      count(pid, 'pid');
      return attachment(reach, ({ link }, signal) => link.shared.attach(pid, signal));
    },
    async write(pid, data, options) {
      const [input, { end = false, signal = NEVER }] = [bytes(data, 'data'), inputOptions(options, 'options')];
      count(pid, 'pid');
      return beside(reach, (shared) => shared.write(pid, input, end, signal));
    },
    async resize(pid, cols, rows) {
      const size = { cols: terminalSide(cols, 'cols'), rows: terminalSide(rows, 'rows') };
      count(pid, 'pid');
      return inSandbox(reach, ({ link }, signal) => link.shared.resize(pid, size, signal));
    },
    async kill(pid, signal = 'SIGKILL') {
      const number = signalNumber(signal, 'signal');
      count(pid, 'pid');
      return beside(reach, (shared) => shared.signal(pid, number));
    },
  };
}

export async function setFrozen(reach: Reach, isFrozen: boolean): Promise<void> {
  // Any process that the sandbox can see would be stopped too, as under `--pid`.
  const { name, capabilities, snapshots } = reach.context.backend;
  if (!capabilities.isolation)
    throw new SandboxError('UNSUPPORTED', `The ${name} backend can't freeze a sandbox. Use one that has containers.`);
  snapshots?.check?.();
  return inSandbox(reach, ({ link }, signal) => link.shared.setFrozen(isFrozen, signal));
}
