import type { Container, Labels } from '../../contract/backend.js';
import { type Api, unlessNotFound } from './api.js';
import { searchable, unpack } from './tags.js';

export function idsOf(api: Api, labels: Labels, signal: AbortSignal): Promise<string[]> {
  const { client, settings } = api;
  return api.call(signal, async () => {
    const app = await client.apps.fromName(settings.app, { createIfMissing: false }).catch(unlessNotFound);
    const ids: string[] = [];
    for await (const { sandboxId } of app ? client.sandboxes.list({ appId: app.appId, tags: searchable(labels) }) : [])
      ids.push(sandboxId);
    return ids;
  });
}

/** A sandbox that has finished can't run again, and costs nothing. So it is gone. */
export function get(api: Api, id: string, signal: AbortSignal): Promise<Container | undefined> {
  const look = async (): Promise<Container | undefined> => {
    const sandbox = await api.client.sandboxes.fromId(id);
    const [exitCode, tags] = await Promise.all([sandbox.poll(), sandbox.getTags()]);
    if (exitCode !== null) return undefined;
    return { id, state: 'running', name: id, labels: {}, changedAt: undefined, ...unpack(tags) };
  };
  return api.call(signal, () => look().catch(unlessNotFound));
}

export async function find(api: Api, name: string, signal: AbortSignal): Promise<Container | undefined> {
  const sandbox = await api.named(name, signal);
  return sandbox && get(api, sandbox.sandboxId, signal);
}

/** Whatever it holds. Its volume has the last of its writes only once it has finished. */
export async function discard(api: Api, id: string, signal: AbortSignal): Promise<void> {
  const sandbox = await api.client.sandboxes.fromId(id);
  await api.call(signal, () => sandbox.terminate({ wait: true }).catch(unlessNotFound));
}
