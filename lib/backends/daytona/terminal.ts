// A session's input is text, so the way in is a terminal, which the agent's relay makes raw.
import { randomBytes } from 'node:crypto';
import { RUN_DIRECTORY } from '../../policy/layout.js';
import type { Access, Channel, OnBytes } from '../hosted/provider.js';
import { type Api, isDeleted } from './api.js';
import { statusOf } from './failures.js';
import { PREAMBLE } from './programs.js';
import type { Sandbox, Terminal } from './sdk.js';

/** Well within the shortest time after which Daytona stops a sandbox. */
const ACTIVITY_MS = 60_000;
/** Its login shell is to read no rc file of the user's, to write no history, and to end if nothing is typed. */
const SHELL_VARIABLES = { HOME: RUN_DIRECTORY, HISTFILE: '/dev/null', TMOUT: '60' };

const listening = (onBytes: OnBytes) => ({
  onData: (data: Uint8Array) => onBytes(Buffer.from(data.buffer, data.byteOffset, data.length)),
});

/** One that comes after its caller has given up would stay open. */
function unlessUnwanted(terminal: Terminal, signal: AbortSignal): Terminal {
  if (signal.aborted) void terminal.disconnect();
  return terminal;
}

function channelOf(api: Api, sandbox: Sandbox, id: string, terminal: Terminal): Channel {
  const { process } = sandbox;
  const ending = async (): Promise<'exited' | 'dropped'> =>
    // The SDK never tells of an end that came before it was asked.
    terminal.isConnected() && (await terminal.wait()).exitCode !== undefined ? 'exited' : 'dropped';
  return {
    send: (bytes) => void terminal.sendInput(bytes).catch(() => {}),
    ended: ending().catch(() => 'dropped'),
    close: () => terminal.disconnect(),
    reattach: (onBytes, signal) =>
      api.call(signal, async () => {
        try {
          await process.getPtySessionInfo(id);
        } catch (error) {
          if (statusOf(error) === 404 || statusOf(error) === 400) return undefined;
          throw error;
        }
        return channelOf(api, sandbox, id, unlessUnwanted(await process.connectPty(id, listening(onBytes)), signal));
      }),
  };
}

function open(api: Api, sandbox: Sandbox, line: string, onBytes: OnBytes, signal: AbortSignal): Promise<Channel> {
  return api.call(signal, async () => {
    const id = `sandkeeper-${randomBytes(8).toString('hex')}`;
    try {
      const terminal = await sandbox.process.createPty({ id, cwd: '/', envs: SHELL_VARIABLES, ...listening(onBytes) });
      await terminal.sendInput(Buffer.from(`${line}\n`));
      return channelOf(api, sandbox, id, unlessUnwanted(terminal, signal));
    } catch (error) {
      sandbox.process.killPtySession(id).catch(() => {});
      throw error;
    }
  });
}

export async function accessTo(api: Api, name: string, signal: AbortSignal): Promise<Access | undefined> {
  const sandbox = await api.get(name, signal);
  if (sandbox?.state !== 'started' || isDeleted(sandbox)) return undefined;
  const staying = setInterval(() => sandbox.refreshActivity().catch(() => {}), ACTIVITY_MS);
  return {
    preamble: PREAMBLE,
    open: (...args) => open(api, sandbox, ...args),
    run: (script, either) => api.run(sandbox, script, either),
    put: (path, bytes, either) => api.call(either, () => sandbox.fs.uploadFile(bytes, path)),
    release: () => clearInterval(staying),
  };
}
