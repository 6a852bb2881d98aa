// A sandbox takes ten tags, which is fewer than our labels. Five are to search by, and five hold the whole, packed.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Container, Labels } from '../../contract/backend.js';
import { LABEL } from '../../policy/identity.js';

const SEARCHED: readonly string[] = [LABEL.managed, LABEL.profile, LABEL.scope, LABEL.id, LABEL.owner];
const PIECES = [0, 1, 2, 3, 4].map((number) => `sandkeeper.labels-${number}`);

type Described = Pick<Container, 'name' | 'labels' | 'changedAt'>;

export const searchable = (labels: Labels): Labels =>
  Object.fromEntries(Object.entries(labels).filter(([name]) => SEARCHED.includes(name)));

export function pack({ name, labels, changedAt }: Described): Labels {
  const packed = deflateRawSync(JSON.stringify({ name, labels, changedAt })).toString('base64url');
  const size = packed.length / PIECES.length;
  const pieces = PIECES.map((tag, index) => [
    tag,
    packed.slice(Math.round(index * size), Math.round((index + 1) * size)),
  ]);
  return { ...searchable(labels), ...Object.fromEntries(pieces) };
}

/** Undefined for a sandbox that is not ours. */
export function unpack(tags: Labels): Described | undefined {
  try {
    const packed = Buffer.from(PIECES.map((tag) => tags[tag]).join(''), 'base64url');
    const { name, labels, changedAt } = JSON.parse(inflateRawSync(packed, { maxOutputLength: 1 << 20 }).toString());
    return typeof name === 'string' ? { name, labels: { ...labels }, changedAt } : undefined;
  } catch {
    return undefined;
  }
}
