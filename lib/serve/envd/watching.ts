import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import { Hono } from 'hono';
import * as z from 'zod';
import type { FileChange } from '../../index.js';
import { onAbort } from '../../util/abort.js';
import { deferred } from '../../util/timing.js';
import type { SandboxEnv } from '../http/app.js';
import { HttpError } from '../http/failure.js';
import { MAX_UNREAD_EVENTS } from '../limits.js';
import type { Tenant } from '../sandboxes/tenant.js';
import { Caller } from './caller.js';
import { type Call, serverStream, unary } from './connect.js';
import { describe } from './entries.js';

const TYPES = { created: 'CREATE', written: 'WRITE', removed: 'REMOVE', renamed: 'RENAME', chmod: 'CHMOD' };
const MAX_UNREAD_BYTES = 4 * 1024 * 1024;

const watchRequest = z.object({
  path: z.string().default(''),
  recursive: z.boolean().default(false),
  includeEntry: z.boolean().default(false),
});
const byId = z.object({ watcherId: z.string() });

type Change = Exclude<FileChange, { type: 'overflow' }>;

/** Keeps a folder's changes until a client takes them. It ends with an error rather than leave any out. */
class Watcher {
  /** Resolves when there is something to take, or the watch has ended. */
  news = deferred();
  close = (): void => {};

  #unread: Change[] = [];
  #unreadBytes = 0;
  #failure: unknown;
  #entryOf: ((path: string) => Promise<object | undefined>) | undefined;

  static async open(
    c: Call,
    { path, recursive, includeEntry }: z.infer<typeof watchRequest>,
    until: AbortSignal,
  ): Promise<Watcher> {
    const [watcher, caller] = [new Watcher(), await Caller.of(c)];
    const folder = await caller.resolve(path);
    const watch = await caller.tenant.box.files.watch(folder, (change) => watcher.#add(change), {
      ...caller.as,
      recursive,
    });
    const stopListening = onAbort(until, () => void watch.close());
    watcher.close = () => void watch.close();
    const end = (error?: unknown): void => {
      stopListening();
      watcher.#failure = error ?? until.reason ?? new HttpError(404, 'The watch has ended.');
      watcher.news.resolve();
    };
    watch.ended.then(end, end);
    if (includeEntry) watcher.#entryOf = (name) => describe(caller, posix.join(folder, name)).catch(() => undefined);
    return watcher;
  }

  async take(): Promise<object[]> {
    const changes = this.#unread;
    if (changes.length === 0 && this.#failure) throw this.#failure;
    [this.#unread, this.#unreadBytes] = [[], 0];
    if (!this.#failure) this.news = deferred();
    const events: object[] = [];
    for (const { type, path } of changes) {
      const isThere = type !== 'removed' && type !== 'renamed';
      events.push({
        name: path,
        type: `EVENT_TYPE_${TYPES[type]}`,
        entry: isThere ? await this.#entryOf?.(path) : undefined,
      });
    }
    return events;
  }

  #add(change: FileChange): void {
    if (change.type === 'overflow' || this.#unread.length >= MAX_UNREAD_EVENTS || this.#unreadBytes > MAX_UNREAD_BYTES)
      throw new HttpError(429, 'The folder changed faster than its events were read, so the watch has ended.');
    this.#unread.push(change);
    this.#unreadBytes += change.path.length;
    this.news.resolve();
  }
}

/** Those that clients poll. One that has ended is kept to say why, so the oldest give way. */
const polled = new WeakMap<Tenant, Map<string, Watcher>>();
const MOST_POLLED = 64;

function polledBy({ var: { tenant } }: Call, id: string): Watcher {
  const watcher = polled.get(tenant)?.get(id);
  if (!watcher)
    throw new HttpError(404, 'This server has no such watcher. One lasts only as long as the server that made it.');
  return watcher;
}

export function watchRoutes(): Hono<SandboxEnv> {
  const app = new Hono<SandboxEnv>();
  app.post(
    '/WatchDir',
    serverStream(watchRequest, async (request, stream, c) => {
      const watcher = await Watcher.open(c, request, stream.signal);
      stream.keepAlive({ keepalive: {} });
      await stream.send({ start: {} });
      for (;;) {
        await watcher.news.promise;
        stream.signal.throwIfAborted();
        for (const filesystem of await watcher.take()) await stream.send({ filesystem });
      }
    }),
  );
  app.post(
    '/CreateWatcher',
    unary(watchRequest, async (request, c) => {
      const { tenant } = c.var;
      const [watcherId, watcher] = [randomUUID(), await Watcher.open(c, request, tenant.signal)];
      const watchers = (polled.get(tenant) ?? new Map<string, Watcher>()).set(watcherId, watcher);
      polled.set(tenant, watchers);
      for (const [id, oldest] of [...watchers].slice(0, -MOST_POLLED)) watchers.delete(id) && oldest.close();
      return { watcherId };
    }),
  );
  app.post(
    '/GetWatcherEvents',
    unary(byId, async ({ watcherId }, c) => ({ events: await polledBy(c, watcherId).take() })),
  );
  app.post(
    '/RemoveWatcher',
    unary(byId, async ({ watcherId }, c) => {
      polledBy(c, watcherId).close();
      return void polled.get(c.var.tenant)?.delete(watcherId);
    }),
  );
  return app;
}
