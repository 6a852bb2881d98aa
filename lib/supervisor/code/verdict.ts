import type { CodeError, CodeResult } from '../../contract/code.js';
import type { Ending } from '../../link/command.js';
import type { CellReader } from '../../link/kernels/cell-reader.js';
import { formatDuration } from '../../util/durations.js';

type Verdict = Pick<CodeResult, 'outcome' | 'error' | 'kernelEnded'>;

export interface Evidence {
  /** How the command that carried the cell ended. */
  relay: Pick<Ending, 'outcome' | 'limit'>;
  cell: Pick<CellReader, 'hasBegun' | 'ending'>;
  timeoutMs: number;
  /** This process is removing the container. */
  isStopping: boolean;
}

const GONE = "The context's variables are gone.";
const LIMITS = {
  memory: ', as the sandbox ran out of memory (memoryMb)',
  pids: ', as the sandbox had too many processes (pids)',
  disk: ", as the sandbox's disk was full (diskMb)",
};

function death({ relay, cell }: Evidence): string {
  const status = cell.ending?.status;
  const how = status === undefined ? '' : status < 0 ? ` of signal ${-status}` : ` with exit code ${status}`;
  return `The kernel died${relay.limit ? LIMITS[relay.limit] : how}. ${GONE}`;
}

function cutShort(outcome: 'timeout' | 'interrupted', { cell, timeoutMs, isStopping }: Evidence): Verdict {
  const { kernel = 'alive', error } = cell.ending ?? {};
  const what = outcome === 'timeout' ? `timed out after ${formatDuration(timeoutMs)}` : 'was interrupted';
  const kernelEnded = isStopping || kernel !== 'alive';
  const sentences = [
    `The cell ${what}${cell.hasBegun ? '' : ', and had not begun'}.`,
    ...(kernel === 'dead' && !isStopping ? ['It could not be stopped without its kernel.'] : []),
    ...(kernelEnded ? [GONE] : []),
  ];
  const said = { name: 'KeyboardInterrupt', message: sentences.join(' '), traceback: error?.traceback ?? '' };
  return { outcome, kernelEnded, error: said };
}

const deadKernel = (message: string): CodeError => ({ name: 'DeadKernelError', message, traceback: '' });

export function verdictOn(evidence: Evidence): Verdict {
  const [{ outcome }, { ending }] = [evidence.relay, evidence.cell];
  // It may have ended by itself before the interrupt reached it.
  if (ending && !ending.isCut && (ending.kernel === 'alive' || ending.kernel === 'exited'))
    return { outcome: 'finished', error: ending.error, kernelEnded: ending.kernel === 'exited' };
  if (outcome === 'timeout' || outcome === 'interrupted') return cutShort(outcome, evidence);
  if (outcome === 'exited' && ending?.kernel !== 'ended')
    return { outcome: 'crashed', error: deadKernel(death(evidence)), kernelEnded: true };
  const why = outcome === 'lost' ? 'The sandbox went away' : 'The sandbox was stopped, or the context was restarted,';
  return { outcome: 'lost', error: deadKernel(`${why} while the cell ran. ${GONE}`), kernelEnded: true };
}
