// An entry as E2B's API shows it.
import { dueAt, type Entry } from '../sandboxes/entry.js';
import type { Fleet } from '../sandboxes/fleet.js';
import { snapshotIdOf } from '../sandboxes/snapshots.js';

/** The SDKs choose their requests by it. */
const ENVD_VERSION = '0.6.4';

export interface Site {
  fleet: Fleet;
  domain: string;
}

const iso = (time: number): string => new Date(time).toISOString();

function identity({ id, template }: Entry) {
  return { sandboxID: id, templateID: template, alias: template, clientID: 'sandkeeper', envdVersion: ENVD_VERSION };
}

/** All that a client needs to use it. */
export function connection({ fleet: { keys }, domain }: Site, entry: Entry) {
  const tokens = { envdAccessToken: keys.accessToken(entry.id), trafficAccessToken: keys.trafficToken(entry.id) };
  return { ...identity(entry), ...tokens, domain };
}

export function listed({ fleet }: Site, entry: Entry) {
  const { template, state, metadata, startedAt, endAt, pausedRetentionSeconds } = entry;
  return {
    ...identity(entry),
    ...fleet.templates.sizeOf(template),
    ...{ state, metadata, pausedRetentionSeconds, startedAt: iso(startedAt), endAt: iso(endAt) },
    expiresAt: state === 'paused' && pausedRetentionSeconds !== null ? iso(dueAt(entry)) : null,
  };
}

export function detail(site: Site, entry: Entry) {
  const { hasInternet = null, ...rules } = entry.egress;
  return {
    ...listed(site, entry),
    ...connection(site, entry),
    allowInternetAccess: hasInternet,
    network: { ...rules, ...entry.ingress },
    lifecycle: { autoResume: entry.autoResume, onTimeout: entry.autoPause ? 'pause' : 'kill' },
  };
}

export function snapshotInfo(entry: Entry) {
  return { snapshotID: snapshotIdOf(entry), names: entry.snapshot?.name ? [snapshotIdOf(entry)] : [] };
}
