import type { ProcessInfo, SandboxInspection } from '../contract/results.js';
import { OURS } from '../contract/results.js';
import { Line, type LineOptions } from './line.js';
import { Unreachable } from './not-begun.js';
import { countIn, type Reply, textIn } from './wire/reply.js';

const MAX_COMMAND_LENGTH = 1024;
const MAX_PROCESSES = 16_384;

export type Sight = { [K in 'usage' | 'processes']: NonNullable<SandboxInspection[K]> };

/** What can be asked of a sandbox without holding it. It all works at the pid limit too. */
export class Looks {
  readonly #line: Line;

  constructor(line: Line) {
    this.#line = line;
  }

  async inspect(signal: AbortSignal): Promise<Sight> {
    const processes: ProcessInfo[] = [];
    const note = ({ pid, parentPid, command, isOurs }: Reply): void => {
      const shown = isOurs ? OURS : textIn(command, MAX_COMMAND_LENGTH);
      if (processes.length < MAX_PROCESSES)
        processes.push({ pid: countIn(pid), parentPid: countIn(parentPid), command: shown });
    };
    const { memoryBytes, cpuMs, pids } = await this.#line.ask('inspect', {}, signal, { note, isRepeatable: true });
    const usage = { memoryBytes: countIn(memoryBytes), cpuMs: countIn(cpuMs), pids: countIn(pids) };
    return { usage, processes: processes.sort((a, b) => a.pid - b.pid) };
  }

  /** Whether these hold nothing but folders. Whatever can't be looked at counts as a file. */
  async areBare(folders: readonly string[], signal: AbortSignal): Promise<boolean> {
    return (await this.#line.ask('file.bare', { folders }, signal, { isRepeatable: true })).areBare === true;
  }

  /** Kills the commands of every other holder. */
  async interruptOthers(signal: AbortSignal): Promise<{ count: number; survivors: number }> {
    const { count, survivors } = await this.#line.ask('interrupt', {}, signal, { isRepeatable: true });
    return { count: countIn(count), survivors: countIn(survivors) };
  }
}

export function unlessUnreachable(error: unknown): undefined {
  if (!(error instanceof Unreachable)) throw error;
}

/** For a container that this process doesn't hold, whose sleep this doesn't put off. Undefined if it doesn't answer. */
export async function lookFromOutside<T>(
  options: Omit<LineOptions, 'grace'>,
  signal: AbortSignal,
  task: (looks: Looks) => Promise<T>,
): Promise<T | undefined> {
  const line = new Line(options);
  try {
    await line.connect(signal);
    return await task(new Looks(line));
  } catch (error) {
    return unlessUnreachable(error);
  } finally {
    line.destroy();
  }
}
