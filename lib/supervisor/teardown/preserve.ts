// Saves what a container has before it goes.
import type { Container } from '../../contract/backend.js';
import { codeOf, messageOf } from '../../contract/errors.js';
import type { Entry } from '../../contract/store.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import type { Part } from '../../policy/chunks.js';
import { graceSecondsOf } from '../../policy/lifecycle.js';
import { recordOf } from '../../policy/retention.js';
import { isUnasked } from '../../state/snapshots/notes.js';
import { withDeadline, within } from '../../util/timing.js';
import { connect } from '../connect/connect.js';
import type { Context } from '../shared/context.js';
import { retentionFor } from '../shared/retention.js';
import { Archive } from '../storage/archive.js';
import { anatomyOf, type Capture, capture, type Source } from '../storage/capture.js';
import { inTime } from '../storage/progress.js';

const WAKE_MS = 30_000;

/** What goes with a container, but for a workspace in memory. */
export const isInstalled = ({ kind }: Part): boolean => kind !== 'disk' && kind !== 'memory';

/** Undefined where the backend or its settings rule snapshots out, or there is no store for them. */
export function archiveFor(context: Context, key: string, entry: Entry): Archive | undefined {
  try {
    return Archive.of(context, key).lookAt(entry);
  } catch (error) {
    if (codeOf(error) !== 'UNSUPPORTED') throw error;
    return undefined;
  }
}

/** Wakes a container to which this process has no link, and opens one. Undefined if it can't run again. */
export async function visiting<T>(
  { context, key }: Archive,
  entry: Entry,
  container: Container,
  signal: AbortSignal,
  task: (source: Source, signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const { backend, containers } = context;
  const record = recordOf(entry);
  const retention = retentionFor(context, record);
  const open = async (either: AbortSignal) => {
    const canRun = backend.capabilities.resume && container.state !== 'removing';
    if (container.state !== 'running' && !(canRun && (await containers.resume(container, either)))) return undefined;
    container.state = 'running';
    await containers.restoreWalls(container, either);
    return connect(context, { key, retention }, container, DEFAULT_SPEC, either);
  };
  const link = await withDeadline(WAKE_MS, () => new Error('its container did not answer'), signal, open);
  try {
    return link && (await inTime(signal, (either) => task({ container, link, image: record?.image ?? '' }, either)));
  } catch (error) {
    // A visit is no use of the key. Otherwise one at each sweep would keep the container awake for ever.
    await within(WAKE_MS, Promise.resolve(link?.close(graceSecondsOf(retention, record?.idleMs)))).catch(() => {});
    throw error;
  } finally {
    link?.destroy();
  }
}

/** A sandbox that is broken must still be replaceable, so a failure is only told of. */
export async function unlessItFails<T>(
  { context, key }: Archive,
  loss: string,
  signal: AbortSignal,
  task: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await task();
  } catch (error) {
    signal.throwIfAborted();
    if (codeOf(error) !== 'UNSUPPORTED')
      context.emit({ type: 'warning', key, reason: `${loss}: ${messageOf(error).replace(/\.$/, '')}.` });
    return undefined;
  }
}

/** For a container that is about to be replaced by one of `image`. Under the key's lock. */
export async function keepInstalls(
  context: Context,
  { key, entry, container, image }: { key: string; entry: Entry; container: Container; image: string },
  signal: AbortSignal,
): Promise<void> {
  const archive = archiveFor(context, key, entry);
  if (!archive || recordOf(entry)?.image !== image) return;
  const save = async (source: Source, either: AbortSignal): Promise<Capture | undefined> => {
    const [now, { imageId }] = await Promise.all([
      context.backend.snapshots?.imageOf?.(image, either),
      anatomyOf(context, source, either),
    ]);
    return (now ?? imageId) === imageId ? capture(archive, source, either, isInstalled) : undefined;
  };
  await unlessItFails(archive, 'What was installed in the sandbox goes with its container', signal, () =>
    archive.working(async () => {
      const saved = await visiting(archive, entry, container, signal, save);
      if (saved) await archive.album?.setPending({ snapshot: saved.snapshot, cause: 'replace', isWhole: false });
    }),
  );
}

/** For a stop that has removed a container which could not be given them. Under the key's lock. */
export async function discardInstalls(context: Context, key: string, entry: Entry): Promise<void> {
  const archive = Archive.ifAny(context, key)?.lookAt(entry);
  const pending = await archive?.album?.pending();
  if (!archive || !pending || !isUnasked(pending)) return;
  const parts = pending.snapshot.parts.filter((part) => !isInstalled(part));
  await archive.working(async () => {
    await archive.album?.setPending(
      pending.isWhole ? { ...pending, snapshot: { ...pending.snapshot, parts } } : undefined,
    );
    await archive.album?.flush();
    archive.leavesGarbage = true;
  });
}
