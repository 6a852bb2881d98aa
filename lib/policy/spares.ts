import type { Container, Labels } from '../contract/backend.js';
import type { SpareId } from '../contract/store.js';
import { FORMAT } from './format.js';
import { digest, keyLabels, LABEL, readable } from './identity.js';

/** Stands where a key's id would, so that one selector finds every container that was made as a spare. */
export const SPARE_ID = 'spare';

export function spareName(scope: string, creation: string): string {
  return `sandkeeper-spare-${digest(24, 'spare', scope, creation, null)}`;
}

/** What a spare has in place of a key's labels. */
export function spareLabels(scope: string, profile: string, maker: string): Labels {
  return {
    [LABEL.managed]: '1',
    [LABEL.format]: String(FORMAT),
    [LABEL.profile]: readable(profile),
    [LABEL.scope]: scope,
    [LABEL.id]: SPARE_ID,
    [LABEL.maker]: maker,
  };
}

/** Set for a container that was made as a spare, taken since or not. Both parts go into a path. */
export function spareIdOf({ labels }: Container): SpareId | undefined {
  const { [LABEL.maker]: maker = '', [LABEL.creation]: creation = '' } = labels;
  const isSpare = /^[a-z0-9-]+$/.test(maker) && /^[0-9a-f]+$/.test(creation);
  return isSpare ? { maker, creation } : undefined;
}

/** A key takes a spare by renaming it, or by giving it an alias. */
export function isUntakenSpare({ name, labels }: Container): boolean {
  return !(LABEL.alias in labels) && name === spareName(labels[LABEL.scope] ?? '', labels[LABEL.creation] ?? '');
}

/** A spare as it would be had it been created for the key. Its format stays its own. */
export function labelledFor(key: string, container: Container, profile: string): Container {
  const { [LABEL.format]: _, ...ofKey } = keyLabels(container.labels[LABEL.scope] ?? '', profile, key);
  return { ...container, labels: { ...container.labels, ...ofKey } };
}
