// A caller may lack the values of `env`, so a container's are compared one by one.
import type { Labels } from '../contract/backend.js';
import { decode, type Hashes } from './fingerprint.js';
import { digest, LABEL } from './identity.js';

/** Stands for the hash of a value that the caller lacks, or that the container was made without. */
const LACKING = '';

export function variableHashes(
  salt: string,
  env: Readonly<Record<string, string>>,
  lacking: readonly string[],
): Hashes {
  return Object.fromEntries([
    ...lacking.map((name) => [name, LACKING]),
    ...Object.entries(env).map(([name, value]) => [name, digest(12, salt, 'variable', name, value)]),
  ]);
}

/** Undefined for a container of 0.1.0 or 0.2.0 that has variables: one hash stands for them all. */
export function variablesOf(labels: Labels): Hashes | undefined {
  const isLumped = !labels[LABEL.variables] && 'env' in decode(labels[LABEL.spec]);
  return isLumped ? undefined : decode(labels[LABEL.variables]);
}

export const hasValue = (hashes: Hashes, name: string): boolean =>
  Object.hasOwn(hashes, name) && hashes[name] !== LACKING;

/** A value that the container was made without is no difference: it goes with each command. With `mayAdd`, so does a new one. */
export function differInVariables(wanted: Hashes, actual: Hashes, mayAdd: boolean): boolean {
  return Object.keys({ ...wanted, ...actual }).some((name) => {
    if (!Object.hasOwn(actual, name)) return !mayAdd;
    if (!hasValue(actual, name)) return false;
    return !Object.hasOwn(wanted, name) || (hasValue(wanted, name) && wanted[name] !== actual[name]);
  });
}
