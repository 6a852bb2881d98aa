import type { Container, Labels } from '../../contract/backend.js';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import { hasLabels, LABEL } from '../../policy/identity.js';
import { eachAtOnce } from '../../util/read-ahead.js';
import { redact } from '../../util/redact.js';
import type { HostedSettings } from './options.js';
import { pinnedWorkdir } from './programs.js';
import type { Created, Order, Provider, Storage } from './provider.js';
import type { Recent } from './recent.js';
import { type Printed, Relay } from './relay.js';
import { inTime } from './sdk.js';

const AT_ONCE = 8;
const MOST_LETTERS = 2000;
const UNDO_MS = 60_000;

/** One call's surroundings. */
export interface Scene {
  service: string;
  provider: Provider;
  settings: HostedSettings;
  recent: Recent;
  /** Where the caller notes its new sandboxes. */
  folder: string | undefined;
  signal: AbortSignal;
}

const relays = new Map<number, Relay>();

export const explain = (error: unknown, secrets: Iterable<string>): SandboxError =>
  new SandboxError(
    error instanceof SandboxError ? error.code : 'ENGINE_UNAVAILABLE',
    redact(messageOf(error), secrets).slice(0, MOST_LETTERS),
  );

async function list({ provider, recent, signal }: Scene, labels: Labels): Promise<Container[]> {
  const found = new Map<string, Container>();
  const keep = (container: Container | undefined): unknown =>
    container && hasLabels(container.labels, labels) && found.set(container.name, container);
  const ids = new Set(await provider.idsOf(labels, signal));
  await eachAtOnce(ids, AT_ONCE, async (id) => keep(await provider.get(id, signal)));
  const unlisted = [...(await recent.namesOf(labels))].filter((name) => !found.has(name));
  await eachAtOnce(unlisted, AT_ONCE, async (name) => keep(await provider.find(name, signal)));
  return [...found.values()];
}

/** A create that has run out of time had none left to clear up in, and its sandbox would run on at the user's cost. */
function undo({ service, provider, signal }: Scene, { name, labels }: Order): Promise<void> {
  return inTime(service, UNDO_MS, signal, async (either) => {
    const left = await provider.find(name, either);
    if (left && left.labels[LABEL.creation] === labels[LABEL.creation]) await provider.remove(left.id, either);
  });
}

async function create(scene: Scene, order: Order, timeoutMs: number): Promise<Created | 'conflict'> {
  const { service, provider, recent, folder, signal } = scene;
  await recent.add(folder, order);
  try {
    const made = await inTime(service, timeoutMs, signal, (either) => provider.create(order, either));
    // An image may have taken longer to build than a note is kept.
    await recent.add(folder, order).catch(() => {});
    return made;
  } catch (error) {
    if (!signal.aborted && codeOf(error) === 'ENGINE_UNAVAILABLE') await undo(scene, order).catch(() => {});
    throw explain(error, [...Object.values(order.env), ...provider.secrets]);
  }
}

async function remove(scene: Scene, containers: readonly Container[], force: boolean): Promise<Map<string, string>> {
  const { provider, recent, signal } = scene;
  const failures = new Map<string, string>();
  await eachAtOnce(containers, AT_ONCE, async ({ id, labels }) => {
    try {
      if (!force && (await provider.get(id, signal))?.state === 'running') throw new Error('it is running');
      await provider.remove(id, signal);
      await recent.drop(labels).catch(() => {});
    } catch (error) {
      failures.set(id, explain(error, provider.secrets).message.replace(/\.$/, ''));
    }
  });
  return failures;
}

async function removeMatching(scene: Scene, selectors: readonly Labels[]): Promise<boolean> {
  const found = await Promise.all(selectors.map((labels) => list(scene, labels)));
  return (await remove(scene, found.flat(), true)).size === 0;
}

/** What the host's thread may ask of the SDK's. */
export const CALLS = {
  list,
  create,
  remove,
  removeMatching,
  find: ({ provider, signal }: Scene, name: string) => provider.find(name, signal),
  resume: ({ provider, signal }: Scene, id: string) => provider.resume(id, signal),
  createdAt: ({ provider, signal }: Scene, id: string) => provider.createdAt(id, signal),
  async pinnedWorkdir({ provider, signal }: Scene, name: string): Promise<string | undefined> {
    const access = await provider.access(name, signal);
    return access && pinnedWorkdir(access, signal).finally(() => access.release());
  },
  erase: ({ provider, signal }: Scene, storage: Storage) => provider.erase(storage, signal),
  async open({ provider, settings }: Scene, stream: number, name: string, script: string): Promise<void> {
    relays.set(stream, new Relay((signal) => provider.access(name, signal), script, settings.reconnectMs));
  },
  write: async (_: Scene, stream: number, bytes?: Uint8Array): Promise<void> => relays.get(stream)?.write(bytes),
  read: async (_: Scene, stream: number): Promise<Printed[]> => relays.get(stream)?.read() ?? [],
  async close(_: Scene, stream: number): Promise<void> {
    relays.get(stream)?.close();
    relays.delete(stream);
  },
};
