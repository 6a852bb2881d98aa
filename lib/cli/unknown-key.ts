import type { Supervisor } from '../contract/api.js';
import { parseSettings } from '../options/supervisor.js';
import { keyId, keyOf, LABEL, readable } from '../policy/identity.js';
import { createContext } from '../supervisor/create-context.js';
import { nearWord } from '../util/spelling.js';
import { keepingAlive } from '../util/timing.js';
import type { Options } from './options.js';
import { printWarning } from './output/print.js';
import { managedContainers, storedProfiles } from './profiles.js';

const MAX_NAMES = 10;

const listed = (names: readonly string[]): string =>
  [...new Set(names)].sort().slice(0, MAX_NAMES).join(', ') + (new Set(names).size > MAX_NAMES ? ' and more' : '');

async function likelyCause(key: string, keys: readonly string[], options: Options): Promise<string> {
  const { profile, stateDir } = parseSettings(options);
  const elsewhere = (await managedContainers(options)).filter((container) => keyOf(container) === key);
  const theirs = elsewhere.flatMap(({ labels }) => labels[LABEL.profile] ?? []);
  if (theirs.includes(readable(profile)))
    return "Another state directory has one: give the host's with --state-dir, or use --hermes.";
  if (theirs.length > 0) return `There is one in the profile ${listed(theirs)}: give that with --profile.`;
  const near = nearWord(key, keys);
  if (near) return `Did you mean ${JSON.stringify(near)}?`;
  const others = options.backend.createStore ? [] : storedProfiles(stateDir).filter((name) => name !== profile);
  const flags = options.backend.createStore ? '--profile and --namespace' : '--profile, --state-dir and --backend';
  return `Check that ${flags} are the host's.${others.length > 0 ? ` Other profiles here: ${listed(others)}.` : ''}`;
}

/** A key with neither a container nor data is not listed, though it is the one that was meant. */
async function isRemembered(key: string, options: Options): Promise<boolean> {
  const { store, signal } = createContext(parseSettings(options));
  return (await keepingAlive(store.read(keyId(key), signal, 'quick'))).record !== 'missing';
}

/** For a call that found nothing to act on, which would otherwise pass for a success while the sandbox runs on. */
export async function warnIfUnknown(key: string, supervisor: Supervisor, options: Options): Promise<void> {
  const keys = (await supervisor.list()).map((sandbox) => sandbox.key);
  if (keys.includes(key) || (await isRemembered(key, options))) return;
  const { profile, stateDir } = parseSettings(options);
  const place = options.backend.createStore ? '' : ` in ${stateDir}`;
  const cause = await likelyCause(key, keys, options);
  printWarning(`The profile ${profile}${place} has no sandbox ${JSON.stringify(key)}. ${cause}`);
}
