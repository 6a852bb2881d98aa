import type { Supervisor } from '../contract/api.js';
import { parseSettings } from '../options/supervisor.js';
import { keyOf, LABEL, readable } from '../policy/identity.js';
import { NEVER } from '../util/abort.js';
import { nearWord } from '../util/spelling.js';
import { keepingAlive } from '../util/timing.js';
import type { Options } from './options.js';
import { printWarning } from './output/print.js';

const MAX_NAMES = 10;

const listed = (names: readonly string[]): string =>
  [...new Set(names)].sort().slice(0, MAX_NAMES).join(', ') + (new Set(names).size > MAX_NAMES ? ' and more' : '');

async function likelyCause(
  key: string,
  keys: readonly string[],
  supervisor: Supervisor,
  options: Options,
): Promise<string> {
  const { profile } = parseSettings(options);
  const everyones = await keepingAlive(options.backend.list({ [LABEL.managed]: '1' }, NEVER));
  const elsewhere = everyones.filter((container) => keyOf(container) === key);
  const theirs = elsewhere.flatMap(({ labels }) => labels[LABEL.profile] ?? []);
  if (theirs.includes(readable(profile)))
    return "Another state directory has one: give the host's with --state-dir, or use --hermes.";
  if (theirs.length > 0) return `There is one in the profile ${listed(theirs)}: give that with --profile.`;
  const near = nearWord(key, keys);
  if (near) return `Did you mean ${JSON.stringify(near)}?`;
  const others = (await supervisor.profiles()).filter((name) => name !== profile);
  const flags =
    options.backend.name === 'kubernetes' ? '--profile and --namespace' : '--profile, --state-dir and --backend';
  return `Check that ${flags} are the host's.${others.length > 0 ? ` Other profiles here: ${listed(others)}.` : ''}`;
}

/** For a call that found nothing to act on, which would otherwise pass for a success while the sandbox runs on. */
export async function warnIfUnknown(key: string, supervisor: Supervisor, options: Options): Promise<void> {
  const keys = (await supervisor.list()).map((sandbox) => sandbox.key);
  // A key with neither a container nor data is not listed, though it has been used.
  if (keys.includes(key) || (await supervisor.sandbox(key).inspect()).lastUsedAt !== null) return;
  const { profile, stateDir } = parseSettings(options);
  const place = options.backend.name === 'kubernetes' ? '' : ` in ${stateDir}`;
  const cause = await likelyCause(key, keys, supervisor, options);
  printWarning(`The profile ${profile}${place} has no sandbox ${JSON.stringify(key)}. ${cause}`);
}
