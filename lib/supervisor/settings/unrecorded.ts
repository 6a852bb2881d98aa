// 0.1.0 and 0.2.0 stored no settings, so those of their keys are worked out from what is left.
import type { Container } from '../../contract/backend.js';
import type { Remembered } from '../../contract/settings.js';
import type { SandboxOptions } from '../../contract/spec.js';
import type { Entry } from '../../contract/store.js';
import { toKeySettings } from '../../options/key-settings.js';
import { DEFAULT_SPEC, defaultsOf, type GivenSpec, sandboxOptions, withPlainLimits } from '../../options/sandbox.js';
import {
  CERTIFICATE,
  decode,
  fingerprintOf,
  fixedSettings,
  type Hashes,
  hashesOf,
  hashSettings,
  OPTIONAL_MOUNTS,
} from '../../policy/fingerprint.js';
import { LABEL, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import type { Context } from '../shared/context.js';

/** In `unknown`: the key had network rules. Its network stays closed until someone gives them again. */
export const RULES_UNKNOWN = 'network.allow';
/** In `unknown`: there is neither a container nor a snapshot to go by. */
export const ALL_UNKNOWN = '*';

/** A default that the caller's own loader chooses, or once chose, is not the user's choice. */
function loaderOf(own: GivenSpec, name: string, value: unknown): string | undefined {
  const marked = name in own ? defaultsOf(own)[name] : undefined;
  return marked && [own[name as keyof SandboxOptions], ...marked.former].includes(value) ? marked.chooser : undefined;
}

function hashesTo(salt: string, guess: object, actual: Hashes): boolean {
  try {
    const { network = 'public', ...others } = sandboxOptions(guess, 'container');
    const spec = {
      ...DEFAULT_SPEC,
      ...withPlainLimits(others),
      network: typeof network === 'object' ? false : network,
    };
    const hashes = hashSettings(salt, fixedSettings(spec));
    return Object.keys(guess).every((name) => hashes[name] === actual[name]);
  } catch {
    return false;
  }
}

/** A container's labels have a hash of each setting, which tells whether a guess is right. */
export async function shownByContainer(
  { backend, store }: Context,
  container: Container,
  entry: Entry,
  own: GivenSpec,
  signal: AbortSignal,
): Promise<Remembered> {
  const { salt } = store.identity();
  const { labels } = container;
  const byDefault = fingerprintOf(salt, DEFAULT_SPEC, defaultsOf({}), {});
  const actual = hashesOf(labels, byDefault);
  const labelled = LABEL.defaults in labels ? decode(labels[LABEL.defaults]) : undefined;
  const wasDefault = (name: string): boolean =>
    labelled
      ? labelled[name] === 'sandkeeper' || (name === 'allowPrivate' && !actual[name])
      : [byDefault.hashes[name], ...(byDefault.defaults[name]?.former ?? [])].includes(actual[name]);
  const fits = (guess: object): boolean => hashesTo(salt, guess, actual);
  const sources: Readonly<Record<string, unknown>>[] = [
    { ...(await backend.describe?.(container, signal, fits)) },
    { image: recordOf(entry)?.image, lifetime: lifetimeOf(container), workspace: workspaceOf(container) },
    { entrypoint: 'image', network: false, pids: 0 },
    { ...DEFAULT_SPEC },
    { network: true, memoryMb: 'auto' },
  ];

  const fixed = Object.keys(fixedSettings(DEFAULT_SPEC));
  const [given, choosers, unknown]: [GivenSpec, Record<string, string>, string[]] = [{}, {}, []];
  for (const name of fixed.filter((name) => !wasDefault(name))) {
    const found = sources
      .map((source) => name in source && { [name]: source[name] })
      .find((guess) => guess && fits(guess));
    const chosen = found ? sandboxOptions(found, 'container') : undefined;
    const chooser = labelled ? labelled[name] : loaderOf(own, name, chosen?.[name as keyof SandboxOptions]);
    // So that today's default, which is safer, reaches it.
    if (chosen?.network === true && chooser) continue;
    if (chosen && chooser) choosers[name] = chooser;
    Object.assign(given, chosen ?? (name === 'network' && { network: false }));
    if (!chosen) unknown.push(name === 'network' ? RULES_UNKNOWN : name);
  }
  const ofBackend = Object.entries(actual).filter(([name]) => ![...fixed, OPTIONAL_MOUNTS, CERTIFICATE].includes(name));
  return { settings: toKeySettings(given), choosers, unknown, backend: Object.fromEntries(ofBackend) };
}

/** Without a container, only the name of the image is left: in a snapshot, and in the record. */
export function shownByStore(entry: Entry, snapshotImage: string | undefined, own: GivenSpec): Remembered {
  const image = snapshotImage ?? recordOf(entry)?.image;
  const chooser = loaderOf(own, 'image', image);
  return {
    settings: image && (chooser || image !== DEFAULT_SPEC.image) ? { image } : {},
    ...(chooser && { choosers: { image: chooser } }),
    unknown: snapshotImage ? ['network'] : ['network', ALL_UNKNOWN],
  };
}
