// E2B's own API: spec/openapi.yml in its repository.
import { type Context, Hono } from 'hono';
import * as z from 'zod';
import { type ControlEnv, reply } from '../http/app.js';
import { checked, readJson } from '../http/body.js';
import { absent, asHttpError, HttpError } from '../http/failure.js';
import { refuseWebPages } from '../http/target.js';
import { createOnce, fork } from '../sandboxes/create.js';
import { type Entry, inSeconds, isAlive } from '../sandboxes/entry.js';
import { alive, changeNetwork, kill, lookUp, pause, resume, running } from '../sandboxes/lifecycle.js';
import { createFrom, deleteSnapshot, takeSnapshot } from '../sandboxes/snapshots.js';
import type { Tenant } from '../sandboxes/tenant.js';
import { listKept, listSandboxes } from './listing.js';
import * as requests from './requests.js';
import { samplesOf } from './usage.js';
import { connection, detail, type Site, snapshotInfo } from './views.js';

const ABSENT: [path: RegExp, what: string, instead?: string][] = [
  [
    /^(\/v\d)?\/(default-)?templates/,
    'building or listing templates',
    'Add a template under "templates" in the server\'s --config, or take a snapshot.',
  ],
  [/^\/volumes/, 'volumes', 'Only a template can have mounts.'],
  [/^\/secrets/, 'stored secrets', "Give a template's network credentials."],
  [/\/sandboxes\/[^/]+\/(logs|record)$/, "a sandbox's logs"],
  [/^\/(teams|nodes|api-keys|access-tokens|admin)/, 'teams and accounts'],
];

const rangeQuery = z.object({ start: z.coerce.number().default(0), end: z.coerce.number().optional() });

type Call = Context<ControlEnv>;

const idOf = ({ req }: Call): string => req.param('id') ?? '';
const bodyOf = <T>({ env }: Call, schema: z.ZodType<T>): Promise<T> => readJson(env.incoming, schema);
const done = (c: Call): Response => c.body(null, 204);

function sandboxRoutes(site: Site): Hono<ControlEnv> {
  const { fleet } = site;
  const app = new Hono<ControlEnv>();
  const find = async (c: Call): Promise<Entry> => alive(idOf(c), await lookUp(fleet, idOf(c)));
  const amend = async (c: Call, check: typeof alive, fields: (entry: Entry) => Partial<Entry>): Promise<Response> => {
    await find(c);
    await fleet.ledger.change(idOf(c), (found) => ({ ...check(idOf(c), found), ...fields(found as Entry) }));
    return done(c);
  };
  const whileRunning = async <T>(c: Call, task: (tenant: Tenant) => Promise<T>): Promise<T> => {
    const tenant = fleet.tenantOf(running(idOf(c), await find(c)));
    return task(tenant).finally(tenant.enter());
  };

  app.post('/', async (c) => {
    const draft = requests.draftIn(await bodyOf(c, requests.createRequest));
    const make = (requestDigest?: string): Promise<Entry> => createFrom(fleet, { ...draft, requestDigest });
    const idempotencyKey = c.req.header('idempotency-key');
    const entry = await (idempotencyKey ? createOnce(fleet, idempotencyKey, make) : make());
    return reply(c, connection(site, entry), 201);
  });
  app.get('/', (c) => listSandboxes(site, c, c.req.path.startsWith('/v2/')));
  app.get('/metrics', () => Promise.reject(absent('the metrics of several sandboxes at once', 'Ask for each.')));
  app.get('/:id', async (c) => reply(c, detail(site, await find(c))));
  app.delete('/:id', async (c) => {
    if (!(await kill(fleet, idOf(c), isAlive))) alive(idOf(c), undefined);
    return done(c);
  });
  app.post('/:id/:call{connect|resume}', async (c) => {
    const { timeout, memory, ...size } = await bodyOf(c, requests.connectRequest);
    requests.refuseSize(size);
    const wasPaused = (await find(c)).state === 'paused';
    if (!wasPaused && c.req.param('call') === 'resume') throw new HttpError(409, 'The sandbox is running already.');
    return reply(c, connection(site, await resume(fleet, idOf(c), timeout, memory)), wasPaused ? 201 : 200);
  });
  app.post('/:id/pause', async (c) => {
    const { memory } = await bodyOf(c, requests.pauseRequest);
    await find(c);
    if (!(await pause(fleet, idOf(c), memory))) throw new HttpError(409, 'The sandbox is paused already.');
    return done(c);
  });
  app.post('/:id/timeout', async (c) => {
    const { timeout } = await bodyOf(c, requests.timeoutRequest);
    return amend(c, running, () => ({ endAt: inSeconds(timeout) }));
  });
  app.post('/:id/refreshes', async (c) => {
    const { duration } = await bodyOf(c, requests.refreshRequest);
    return amend(c, running, ({ endAt }) => ({ endAt: Math.max(endAt, inSeconds(duration)) }));
  });
  app.put('/:id/paused-retention', async (c) => {
    const { pausedRetentionSeconds = null } = await bodyOf(c, requests.retentionRequest);
    return amend(c, alive, () => ({ pausedRetentionSeconds }));
  });
  app.put('/:id/network', async (c) => {
    const { egress, headersByHost } = requests.egressIn(await bodyOf(c, requests.networkRequest));
    await changeNetwork(fleet, idOf(c), egress, headersByHost);
    return done(c);
  });
  app.get('/:id/metrics', async (c) => {
    const { start, end = Infinity } = checked(rangeQuery, c.req.query());
    const entry = await find(c);
    const samples = await samplesOf(fleet.tenantOf(entry), fleet.templates.sizeOf(entry.template));
    return reply(
      c,
      samples.filter(({ timestampUnix }) => timestampUnix >= start && timestampUnix <= end),
    );
  });
  app.post('/:id/fork', async (c) => {
    const { count, timeout } = await bodyOf(c, requests.forkRequest);
    const results = (await whileRunning(c, (tenant) => fork(fleet, tenant, count, timeout))).map((result) => {
      if (result.status === 'fulfilled') return { sandbox: connection(site, result.value) };
      const { status, message } = asHttpError(result.reason);
      return { error: { code: status, message } };
    });
    return reply(c, results, 201);
  });
  app.post('/:id/snapshots', async (c) => {
    const { name } = await bodyOf(c, requests.snapshotRequest);
    return reply(c, snapshotInfo(await whileRunning(c, (tenant) => takeSnapshot(fleet, tenant, name))), 201);
  });
  return app;
}

export function controlRoutes(site: Site, metrics: () => string): Hono<ControlEnv> {
  const { fleet } = site;
  const app = new Hono<ControlEnv>();
  app.use((c, next) => {
    const { headers } = c.env.incoming;
    refuseWebPages(c.env.incoming);
    if (fleet.keys.isApiKey(headers['x-api-key'] ?? headers.authorization?.replace(/^Bearer /i, ''))) return next();
    throw new HttpError(401, 'The API key is missing or wrong. Set E2B_API_KEY to the one that the server has.');
  });
  const sandboxes = sandboxRoutes(site);
  app.route('/sandboxes', sandboxes).route('/v2/sandboxes', sandboxes);
  app.get('/health', done);
  app.get('/metrics', (c) => c.body(metrics(), 200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }));
  app.get('/snapshots', (c) => listKept(site, c));
  app.delete('/templates/:id', async (c) => {
    if (fleet.templates.has(idOf(c))) throw absent('deleting a template', "Take it out of the server's --config.");
    if (!(await deleteSnapshot(fleet, idOf(c)))) throw new HttpError(404, 'There is no such snapshot.');
    return done(c);
  });
  app.use((c, next) => {
    const [, what, instead] = ABSENT.find(([path]) => path.test(c.req.path)) ?? [];
    return what ? Promise.reject(absent(what, instead)) : next();
  });
  return app;
}
