import { statSync } from 'node:fs';
import type { DownloadReport, TransferOptions } from '../../contract/files.js';
import type { Copy } from '../../link/files/copy.js';
import { Attempt } from '../../link/files/failures.js';
import * as check from '../../options/files.js';
import { unlessAborted, withSignals } from '../../util/abort.js';
import { contained } from '../../util/contain.js';
import type { Reach } from '../key/reach.js';
import type { Link } from '../shared/link.js';
import { placeOf } from './place.js';

interface Order extends TransferOptions {
  hostPath: string;
  attempt: Attempt;
}

/** It keeps its place in the key's order until its path is resolved, and then runs beside later calls. */
async function run<T>(
  { access, worker }: Reach,
  { hostPath, attempt, signal: callerSignal, onProgress }: Order,
  carry: (link: Link, copy: Copy) => Promise<T>,
): Promise<T> {
  let moved = 0;
  const report = contained(() => onProgress?.(moved));
  const onMoved = (bytes: number): void => {
    moved += bytes;
    if (bytes > 0) report();
  };
  let carrying: Promise<T> | undefined;
  const tidied = (): Promise<unknown> => Promise.allSettled([carrying]);
  try {
    callerSignal?.throwIfAborted();
    const call = worker().call(
      access,
      ({ link }, stopped, stepAside) =>
        withSignals([callerSignal, stopped], async (signal) => {
          signal.throwIfAborted();
          carrying = carry(link, { hostPath, attempt, signal, onBegun: () => stepAside(0), onMoved });
          return carrying;
        }),
      { tidied },
    );
    // The access creates a container or throws, so the task always runs.
    return (await (callerSignal ? unlessAborted(call, callerSignal) : call)) as T;
  } catch (error) {
    if (!callerSignal?.aborted) throw error;
    // It may have been too late to call it off.
    const [outcome] = await Promise.allSettled([carrying ?? Promise.reject(error)]);
    if (outcome.status === 'rejected') throw attempt.failure('other', 'its signal was aborted', callerSignal.reason);
    return outcome.value;
  }
}

function attemptTo(verb: string, from: string, to: string): Attempt {
  return new Attempt(`${verb} ${JSON.stringify(from)} to ${JSON.stringify(to)}`, { isTree: true });
}

export async function upload(reach: Reach, from: string, path: string, options: unknown): Promise<void> {
  const given = check.uploadOptions(options, 'options');
  const [hostPath, place] = [check.hostPath(from, 'hostPath'), placeOf(reach, path, given)];
  const attempt = attemptTo('upload', hostPath, path);
  try {
    // A mistaken path is no reason to create a container.
    statSync(hostPath);
  } catch (error) {
    throw attempt.onHost(error);
  }
  await run(reach, { ...given, hostPath, attempt }, (link, copy) => link.files.upload(place, copy));
}

export async function download(reach: Reach, path: string, to: string, options: unknown): Promise<DownloadReport> {
  const {
    maxBytes = check.DEFAULT_MAX_DOWNLOAD_BYTES,
    outsideLinks = false,
    ...given
  } = check.downloadOptions(options, 'options');
  const [place, hostPath] = [placeOf(reach, path, given), check.hostPath(to, 'hostPath')];
  const attempt = attemptTo('download', path, hostPath);
  return run(reach, { ...given, hostPath, attempt }, (link, copy) =>
    link.files.download(place, copy, { maxBytes, outsideLinks }),
  );
}
