import type { Container, Labels } from '../contract/backend.js';
import { type Fingerprint, fingerprintLabels } from './fingerprint.js';
import { digest, LABEL } from './identity.js';

/** For the label in which a container remembers the settings of the one that it replaced. */
export function predecessorMark(labels: Labels): string {
  return digest(12, labels[LABEL.spec]);
}

/** Whether the container is about to give way to the very settings that it replaced. */
export function isReplacedBack({ labels }: Container, wanted: Fingerprint): boolean {
  return labels[LABEL.replaced] === predecessorMark(fingerprintLabels(wanted));
}
