import type { Context } from 'hono';
import * as z from 'zod';
import { type ControlEnv, reply } from '../http/app.js';
import { checked } from '../http/body.js';
import { MAX_PAGE } from '../limits.js';
import { type Entry, isAlive } from '../sandboxes/entry.js';
import { listSnapshots, snapshotIdOf, withTag } from '../sandboxes/snapshots.js';
import { listed, type Site, snapshotInfo } from './views.js';

const pageQuery = z.object({
  limit: z.coerce.number().int().min(1).max(MAX_PAGE).default(MAX_PAGE),
  nextToken: z
    .string()
    .regex(/^\d{16}-\w+$/, 'is not one that a page gave')
    .optional(),
  order: z.enum(['asc', 'desc']).default('desc'),
});

const sandboxQuery = z.object({
  state: z.array(z.enum(['running', 'paused'])),
  metadata: z.string().default(''),
  template: z.string().optional(),
  startedAfter: z.coerce.date().optional(),
});

/** It sorts as the entries do, and stays good when its own entry is gone. */
const placeOf = ({ startedAt, id }: Entry): string => `${String(startedAt).padStart(16, '0')}-${id}`;

function pageOf(c: Context<ControlEnv>, entries: Entry[]): Entry[] {
  const { limit, nextToken, order } = checked(pageQuery, c.req.query());
  const follows = (a: string, b: string): boolean => (order === 'asc' ? a > b : a < b);
  const rest = entries
    .filter((entry) => nextToken === undefined || follows(placeOf(entry), nextToken))
    .sort((a, b) => (follows(placeOf(a), placeOf(b)) ? 1 : -1));
  const last = rest[limit - 1];
  if (last && rest.length > limit) c.env.outgoing.setHeader('x-next-token', placeOf(last));
  return rest.slice(0, limit);
}

/** The SDKs encode each name and value once more before they join them. */
function pairsIn(metadata: string): string[][] {
  const decode = (text: string): string =>
    new URLSearchParams(`_=${text.replace(/[+&]/g, encodeURIComponent)}`).get('_') ?? '';
  return [...new URLSearchParams(metadata)].map((pair) => pair.map(decode));
}

/** The older route has no pages, and no paused sandboxes. */
export async function listSandboxes(site: Site, c: Context<ControlEnv>, hasPages: boolean): Promise<Response> {
  const states = c.req.queries('state')?.flatMap((list) => list.split(',').filter(Boolean)) ?? [];
  const query = checked(sandboxQuery, { ...c.req.query(), state: hasPages ? states : ['running'] });
  const pairs = pairsIn(query.metadata);
  const found = (await site.fleet.ledger.readAll()).filter(
    (entry) =>
      isAlive(entry) &&
      (query.state.length === 0 || query.state.some((state) => state === entry.state)) &&
      (query.template ?? entry.template) === entry.template &&
      entry.startedAt >= Number(query.startedAfter ?? 0) &&
      pairs.every(([name = '', value]) => entry.metadata[name] === value),
  );
  return reply(
    c,
    (hasPages ? pageOf(c, found) : found).map((entry) => listed(site, entry)),
  );
}

export async function listKept({ fleet }: Site, c: Context<ControlEnv>): Promise<Response> {
  const { sandboxID, name } = c.req.query();
  const found = (await listSnapshots(fleet)).filter(
    (entry) => (!sandboxID || entry.snapshot?.of === sandboxID) && (!name || snapshotIdOf(entry) === withTag(name)),
  );
  return reply(c, pageOf(c, found).map(snapshotInfo));
}
