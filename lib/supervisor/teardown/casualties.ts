import type { Container } from '../../contract/backend.js';
import type { Casualties } from '../../link/jobs.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { unlessAborted } from '../../util/abort.js';
import { formatDuration } from '../../util/durations.js';
import { withDeadline } from '../../util/timing.js';
import { connect } from '../connect/connect.js';
import type { Context } from '../shared/context.js';
import type { Link } from '../shared/link.js';
import { retentionFor } from '../shared/retention.js';

/** Shares of a removal's time, most of which is for the engine. A host that allows more for a slow one gets more here. */
const HELD_SHARE = 1 / 5;
/** To connect, a client may have to start, and run a credential plug-in. */
const VISIT_SHARE = 1 / 3;
/** The jobs get a second after TERM. */
const LEAST_MS = 3000;
const MOST_MS = 30_000;

/** Gives the jobs of the held container a brief TERM. Undefined if it did not answer. */
export function endJobsOver(
  context: Context,
  key: string,
  link: Link,
  signal: AbortSignal,
): Promise<Casualties | undefined> {
  return askBriefly(context, key, HELD_SHARE, signal, (deadline) => link.jobs.endAll(deadline));
}

/** The same for a container to which this process has no link. */
export function visit(
  context: Context,
  key: string,
  container: Container,
  signal: AbortSignal,
): Promise<Casualties | undefined> {
  return askBriefly(context, key, VISIT_SHARE, signal, async (deadline) => {
    const link = await connect(
      context,
      { key, retention: retentionFor(context, undefined) },
      container,
      DEFAULT_SPEC,
      deadline,
    );
    return unlessAborted(link.jobs.endAll(deadline), deadline).finally(() => link.destroy());
  });
}

/** Whatever goes wrong here, the removal goes ahead. */
async function askBriefly(
  { cleaners, emit }: Context,
  key: string,
  share: number,
  signal: AbortSignal,
  ask: (deadline: AbortSignal) => Promise<Casualties | undefined>,
): Promise<Casualties | undefined> {
  const timeoutMs = Math.min(Math.max(cleaners.deadlineMs * share, LEAST_MS), MOST_MS);
  const silence = new Error(`The sandbox did not answer in ${formatDuration(timeoutMs)}`);
  try {
    return await withDeadline(
      timeoutMs,
      () => silence,
      signal,
      (deadline) => unlessAborted(ask(deadline), deadline),
    );
  } catch (error) {
    const loss = "Its jobs may get no TERM, and they and other processes' commands are not counted";
    if (error === silence)
      emit({ type: 'warning', key, reason: `${silence.message}. ${loss}. If the engine is slow, raise shutdownMs.` });
    return undefined;
  }
}
