// What the server stores of a sandbox or a snapshot, as one of the supervisor's notes.
import * as z from 'zod';
import { parseJson } from '../../util/json.js';
import { ageOf, stamp } from '../../util/stamp.js';
import { HttpError } from '../http/failure.js';
import type { Keys } from '../keys.js';
import { MAX_SETTINGS_BYTES } from '../limits.js';

export const NOTE_PREFIX = 'e2b-';
/** Its note has this name too. */
export const keyOf = (id: string): string => NOTE_PREFIX + id;

/** Less than this is the difference between two readings, and no jump of the clock. */
const LEAST_JUMP_MS = 1000;

const texts = z.record(z.string(), z.string());

const entrySchema = z.object({
  format: z.literal(1),
  id: z.string(),
  /** Counts the changes, so that a slow read can't pass for news. */
  version: z.number(),
  /** `starting` and `ending` are written first, so that whoever comes next finishes what a dead server left. */
  state: z.enum(['starting', 'running', 'paused', 'kept', 'ending']),
  template: z.string(),
  /** Only a snapshot has it, and only a snapshot is `kept`. */
  snapshot: z.object({ name: z.string().optional(), of: z.string() }).optional(),
  /** Of the idempotency key that it was created with. */
  requestDigest: z.string().optional(),
  metadata: texts,
  startedAt: z.number(),
  /** When it times out; or when it was paused. */
  endAt: z.number(),
  /** The clock that those two times go by. */
  clock: z.object({ wall: z.number(), uptime: z.number(), boot: z.string().nullable() }).optional(),
  /** Its first timeout, which a request that resumes it gives it again. */
  timeoutSeconds: z.number(),
  autoPause: z.boolean(),
  keepsProcesses: z.boolean(),
  autoResume: z.boolean(),
  pausedRetentionSeconds: z.number().nullable(),
  egress: z.object({
    hasInternet: z.boolean().optional(),
    allowOut: z.array(z.string()),
    denyOut: z.array(z.string()),
  }),
  ingress: z.object({
    allowPublicTraffic: z.boolean(),
    maskRequestHost: z.string().optional(),
    httpsPorts: z.array(z.number()),
  }),
  /** Its Secrets, encrypted. */
  sealed: z.string().optional(),
});

export type Entry = z.infer<typeof entrySchema>;

const secretsSchema = z.object({ variables: texts, headersByHost: z.record(z.string(), texts) });

export type Secrets = z.infer<typeof secretsSchema>;

/** What a new sandbox or snapshot is to be. */
export type Draft = Omit<Entry, 'format' | 'id' | 'version' | 'state' | 'startedAt' | 'endAt' | 'sealed'> & {
  secrets: Secrets;
};

/** Undefined for one that this version can't read, which it must leave alone. */
export const readEntry = (text: string): Entry | undefined => entrySchema.safeParse(parseJson(text)).data;

export function secretsOf({ id, sealed }: Entry, keys: Keys): Secrets {
  return sealed ? secretsSchema.parse(JSON.parse(keys.unseal(id, sealed))) : { variables: {}, headersByHost: {} };
}

export function withSecrets(entry: Entry, secrets: Secrets, keys: Keys): Entry {
  if (Buffer.byteLength(JSON.stringify([entry.metadata, entry.egress, secrets])) > MAX_SETTINGS_BYTES)
    throw new HttpError(
      413,
      'The metadata, variables and network rules are over 64 KiB together. Put large values in files.',
    );
  const hasAny = Object.values(secrets).some((values) => Object.keys(values).length > 0);
  return { ...entry, sealed: hasAny ? keys.seal(entry.id, JSON.stringify(secrets)) : undefined };
}

/** Its times move with a clock that has been set, so that no timeout comes sooner or later for that. */
export function onPresentClock(entry: Entry): Entry {
  const { clock, startedAt, endAt } = entry;
  const now = stamp();
  const ageMs = ageOf(clock, now);
  const jumpMs = clock && ageMs !== undefined ? now.wall - clock.wall - ageMs : 0;
  if (Math.abs(jumpMs) < LEAST_JUMP_MS) return entry;
  return { ...entry, clock: now, startedAt: startedAt + jumpMs, endAt: endAt + jumpMs };
}

/** When the server has to act on it. */
export function dueAt({ state, endAt, pausedRetentionSeconds }: Entry): number {
  if (state === 'paused') return endAt + (pausedRetentionSeconds ?? Infinity) * 1000;
  return state === 'kept' ? Infinity : state === 'ending' ? 0 : endAt;
}

export const isDue = (entry: Entry): boolean => dueAt(entry) <= Date.now();

export const pausesWhenDue = ({ state, autoPause }: Entry): boolean => state === 'running' && autoPause;

/** Whether clients see it as a sandbox. One that has timed out is gone at once, however long its removal takes. */
export const isAlive = (entry: Entry): boolean =>
  (entry.state === 'running' || entry.state === 'paused') && (!isDue(entry) || pausesWhenDue(entry));

export const inSeconds = (seconds: number): number => Date.now() + seconds * 1000;
