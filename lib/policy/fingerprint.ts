import type { Labels } from '../contract/backend.js';
import type { Spec } from '../contract/spec.js';
import { digest, LABEL } from './identity.js';

type Settings = Readonly<Record<string, unknown>>;

/** A salted hash for each setting, so that a conflict can name the settings but no value. */
export type Hashes = Readonly<Record<string, string>>;

/** A value that the user left unsaid. */
export interface Default {
  /** Who chose it: sandkeeper, or a loader of configuration. */
  chooser: string;
  /** What 0.1.0 chose in its place, where that differs. Later releases record their defaults in a label. */
  former: readonly unknown[];
}

/** The settings that are fixed at creation. */
export interface Fingerprint {
  hashes: Hashes;
  /** With `former` hashed. */
  defaults: Readonly<Record<string, Default>>;
  /** What a container of 0.1.0 has, though its labels don't say so. */
  unrecorded: Hashes;
}

/** Which optional mounts were present. A change of this alone never makes a conflict. */
export const OPTIONAL_MOUNTS = 'optionalMounts';
export const CERTIFICATE = 'egress.caCertPath';
/** The text that a built image came from. */
export const RECIPE = 'build';
/** What only a look at the host's files can tell. */
export const HOST_FACTS: readonly string[] = [OPTIONAL_MOUNTS, CERTIFICATE, RECIPE];

const UNRECORDED = { tmpMb: 512 };
export const FORMER_DEFAULTS: Settings = { pids: 256, memoryMb: 0, network: true, ...UNRECORDED };

const sortedEntries = (map: Readonly<Record<string, string>>): [string, string][] =>
  Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));

/** Settings that are off are left out, so one that a later version adds changes nothing until it is used. */
export function hashSettings(salt: string, settings: Settings): Hashes {
  const inUse = Object.entries(settings).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return Object.fromEntries(inUse.map(([name, value]) => [name, digest(12, salt, name, value)]));
}

/** Of what the host's proxy enforces, only that it does so is fixed. */
type FixedSpec = Omit<Spec, 'network'> & { network: Spec['network'] | 'rules' | 'egress' };

export function fixedSettings(spec: FixedSpec): Settings {
  const { image, lifetime, workspace, cpus, diskMb, pids, shmMb, tmpMb, user, entrypoint, egress } = spec;
  const memoryMb = spec.memoryMb || (spec.hasAutoMemory && 'auto');
  const mounts = spec.mounts.map((mount) => [mount.target, mount.source, mount.readOnly, mount.relabel]);
  return {
    ...{ image, lifetime, workspace, cpus, memoryMb, diskMb, pids, shmMb, tmpMb, user, entrypoint },
    network: spec.network === true ? undefined : spec.network || 'none',
    allowPrivate: spec.network === 'public' && spec.allowPrivate.toSorted(),
    mounts: mounts.sort(),
    env: sortedEntries(spec.env),
    labels: sortedEntries(spec.labels),
    egress: egress && [egress.proxyUrl, egress.httpProxyUrl, egress.hostAddress, sortedEntries(egress.tokens)],
  };
}

export function fingerprintOf(
  salt: string,
  spec: FixedSpec,
  defaults: Readonly<Record<string, Default>>,
  backendSettings: Settings,
): Fingerprint {
  const fixed = fixedSettings(spec);
  const hashedDefaults = Object.entries(defaults)
    .filter(([name]) => name in fixed)
    .map(([name, { chooser, former }]) => {
      const hashOf = (value: unknown) =>
        hashSettings(salt, fixedSettings({ ...spec, hasAutoMemory: false, [name]: value }))[name];
      return [name, { chooser, former: former.map(hashOf) }];
    });
  return {
    hashes: hashSettings(salt, { ...backendSettings, ...fixed }),
    defaults: Object.fromEntries(hashedDefaults),
    unrecorded: hashSettings(salt, UNRECORDED),
  };
}

/** Adds what only a look at the host can tell. */
export function withSettings(fingerprint: Fingerprint, salt: string, settings: Settings): Fingerprint {
  return { ...fingerprint, hashes: { ...fingerprint.hashes, ...hashSettings(salt, settings) } };
}

export const encode = (map: Hashes): string => new URLSearchParams(map).toString();
export const decode = (label = ''): Hashes => Object.fromEntries(new URLSearchParams(label));

export function fingerprintLabels({ hashes, defaults }: Fingerprint): Labels {
  const choosers = Object.entries(defaults).map(([name, { chooser }]) => [name, chooser]);
  return { [LABEL.spec]: encode(hashes), [LABEL.defaults]: encode(Object.fromEntries(choosers)) };
}

/** The hash of each setting that a container was created with. */
export function hashesOf(labels: Labels, { unrecorded }: Fingerprint): Hashes {
  return { ...(!(LABEL.defaults in labels) && unrecorded), ...decode(labels[LABEL.spec]) };
}

/** The settings in which a container differs from what is wanted. One that was a default then and is one now does only if it is the network. */
export function changedSettings(wanted: Fingerprint, labels: Labels): string[] {
  const recordsDefaults = LABEL.defaults in labels;
  const actual = hashesOf(labels, wanted);
  const choosers = decode(labels[LABEL.defaults]);
  const staysDefault = (name: string): boolean => {
    const now = name === 'network' ? undefined : wanted.defaults[name];
    return now !== undefined && (recordsDefaults ? choosers[name] === now.chooser : now.former.includes(actual[name]));
  };
  return Object.keys({ ...wanted.hashes, ...actual }).filter(
    (name) => wanted.hashes[name] !== actual[name] && !staysDefault(name),
  );
}
