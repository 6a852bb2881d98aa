import { createHash } from 'node:crypto';
import type { Container, Labels } from '../contract/backend.js';
import type { Lifetime, Spec } from '../contract/spec.js';
import { FORMAT, isKnownFormat, KNOWN_FORMATS } from './format.js';

/** lib/state/README.md says what each holds. */
export const LABEL = {
  managed: 'sandkeeper.managed',
  profile: 'sandkeeper.profile',
  key: 'sandkeeper.key',
  format: 'sandkeeper.format',
  scope: 'sandkeeper.scope',
  id: 'sandkeeper.id',
  exactKey: 'sandkeeper.exact-key',
  lifetime: 'sandkeeper.lifetime',
  owner: 'sandkeeper.owner',
  creation: 'sandkeeper.creation',
  data: 'sandkeeper.data',
  place: 'sandkeeper.place',
  workdir: 'sandkeeper.workdir',
  spec: 'sandkeeper.spec',
  defaults: 'sandkeeper.defaults',
  variables: 'sandkeeper.variables',
  image: 'sandkeeper.image',
  snapshot: 'sandkeeper.snapshot',
  layers: 'sandkeeper.layers',
  unenforced: 'sandkeeper.unenforced',
  network: 'sandkeeper.network',
  autoMemory: 'sandkeeper.auto-memory',
  maker: 'sandkeeper.spare-of',
  alias: 'sandkeeper.alias',
  replaced: 'sandkeeper.replaced',
  helper: 'sandkeeper.helper',
} as const;

/** Hashes JSON, which keeps the parts apart and, unlike UTF-8, tells lone surrogates from one another. */
export function digest(length: number, ...parts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, length);
}

export function keyId(key: string): string {
  return digest(32, 'key', key);
}

/** A form that every engine takes as a label value. A plain name stays as it is; any other gains a hash. */
export function readable(name: string): string {
  if (/^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/.test(name)) return name;
  return [slug(name, /[^A-Za-z0-9]+/g, 50), digest(8, name)].filter(Boolean).join('-');
}

function slug(name: string, unwanted: RegExp, length: number): string {
  return name.replace(unwanted, '-').slice(0, length).replace(/^-|-$/g, '');
}

/** A persistent key always gets the same name, so that the engine itself refuses a second container. */
export function containerName(scope: string, key: string, creation?: string): string {
  const hint = slug(key.toLowerCase(), /[^a-z0-9]+/g, 20);
  return ['sandkeeper', hint, digest(24, scope, key, creation)].filter(Boolean).join('-');
}

export function keyLabels(scope: string, profile: string, key: string): Labels {
  return {
    [LABEL.managed]: '1',
    [LABEL.format]: String(FORMAT),
    [LABEL.profile]: readable(profile),
    [LABEL.key]: readable(key),
    [LABEL.scope]: scope,
    [LABEL.id]: keyId(key),
    [LABEL.exactKey]: Buffer.from(JSON.stringify(key)).toString('base64url'),
  };
}

/** The container's key; its id if the label is unreadable. */
export function keyOf({ labels, name }: Container): string {
  try {
    const key: unknown = JSON.parse(Buffer.from(labels[LABEL.exactKey] ?? '', 'base64url').toString());
    if (typeof key === 'string') return key;
  } catch {}
  return labels[LABEL.id] ?? name;
}

export function lifetimeOf({ labels }: Pick<Container, 'labels'>): Lifetime {
  const lifetime = labels[LABEL.lifetime];
  return lifetime === 'turn' || lifetime === 'session' ? lifetime : 'persistent';
}

export function workspaceOf({ labels }: Pick<Container, 'labels'>): Spec['workspace'] {
  return LABEL.data in labels ? 'disk' : 'memory';
}

export function isUp({ state }: Container): boolean {
  return state === 'running' || state === 'paused';
}

export function unenforcedOf({ labels }: Container): string[] {
  return labels[LABEL.unenforced]?.split(',').filter(Boolean) ?? [];
}

export function isNewerFormat({ labels }: Container): boolean {
  return !isKnownFormat(labels[LABEL.format]);
}

/**
 * A stranger's container that has our labels, as one does whose image was committed from a sandbox. Its name tells:
 * that is not inherited, and ours follows from the labels. A newer format may name its containers otherwise.
 * An alias stands for the name on an engine that can't rename, and whose containers inherit no labels.
 */
export function isImpostor(container: Container): boolean {
  const { labels } = container;
  const name = labels[LABEL.alias] ?? container.name;
  const creation = lifetimeOf(container) === 'persistent' ? undefined : labels[LABEL.creation];
  return !isNewerFormat(container) && name !== containerName(labels[LABEL.scope] ?? '', keyOf(container), creation);
}

export const inEachFormat = (labels: Labels): Labels[] =>
  KNOWN_FORMATS.map((format) => ({ ...labels, [LABEL.format]: format }));

export const hasLabels = (all: Readonly<Record<string, unknown>>, wanted: Labels): boolean =>
  Object.entries(wanted).every(([name, value]) => all[name] === value);
