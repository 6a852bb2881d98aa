import type { CodeResult } from '../../contract/code.js';
import { CellReader } from '../../link/kernels/cell-reader.js';
import type { Request } from '../../link/request.js';
import type { runCodeOptions } from '../../options/code.js';
import type { Reach } from '../key/reach.js';
import { refusalsOf } from '../network/refusals.js';
import type { Held } from '../shared/held.js';
import { Interruption } from './errors.js';
import { Kernel } from './kernel.js';
import { verdictOn } from './verdict.js';

const INTERRUPTED = { outcome: 'interrupted', limit: null } as const;

export async function runCode(
  { context, access, worker: workerOf }: Reach,
  code: string,
  requestFor: (held: Held) => Request,
  given: ReturnType<typeof runCodeOptions>,
): Promise<CodeResult> {
  const [calledAt, worker, reader] = [performance.now(), workerOf(), new CellReader(given)];
  const timeoutMs = (): number => given.timeoutMs ?? access.inForce.config.spec.timeoutMs;
  const ending = await worker.command(access, given.signal, async (held, signal) => {
    const kernel = new Kernel(held.link, given.context ?? 'default', requestFor(held), signal);
    const cell = {
      code,
      reader,
      calledAt,
      timeoutMs: timeoutMs(),
      hasDiskQuota: access.inForce.config.spec.diskMb > 0,
    };
    const run = () =>
      kernel.run(cell).catch((error) => (error instanceof Interruption ? INTERRUPTED : Promise.reject(error)));
    const relay = await kernel.inTurn(() => refusalsOf(held.link).during(run));
    return { ...relay, news: context.history.takeNews(worker.hold.id, held.container.id) };
  });
  const isStopping = worker.unfinishedCleanups.length > 0;
  return {
    ...verdictOn({ relay: ending ?? INTERRUPTED, cell: reader, timeoutMs: timeoutMs(), isStopping }),
    results: reader.results,
    stdout: reader.stdout.finish(),
    stderr: reader.stderr.finish(),
    executionCount: reader.count,
    truncated: reader.isTruncated,
    kernelRestarted: reader.isRestarted,
    recreated: Boolean(ending?.news),
    recreatedAs: ending?.news ?? null,
    refused: ending?.refused ?? [],
    limit: ending?.limit ?? null,
    durationMs: performance.now() - calledAt,
  };
}
