import type { KeySettings, Remembered } from '../contract/settings.js';
import { fromKeySettings } from './key-settings.js';
import { restoredSettings } from './restored-settings.js';

/** These apply where the importer has said nothing. */
const HARMLESS = ['cwd', 'workspace', 'entrypoint'];
/** `restoredSettings` takes these only where they restrict, or the importer has said nothing. */
const RESTRICTING = ['user', 'cpus', 'memoryMb', 'diskMb', 'pids', 'shmMb', 'tmpMb'];
/** They reach the host, its secrets or its network, or run unasked. */
const REACHING = [
  'mounts',
  'env',
  'forwardEnv',
  'passthroughEnv',
  'egress',
  'allowPrivate',
  'network',
  'project',
  'build',
  'setup',
  'services',
];

/** The settings of a key that is given an archive, which may be anyone's. `dropped` names those that someone will miss. */
export function importedSettings(
  own: Remembered | undefined,
  told: object,
  image: string,
): { remembered: Remembered | undefined; dropped: string[] } {
  const entries = Object.entries(told);
  const only = (names: readonly string[]): KeySettings =>
    Object.fromEntries(entries.filter(([name]) => names.includes(name)));
  const { network, egress } = told as KeySettings;
  // Its rules could name anything, the host's own services too.
  const isClosed = network === false || typeof network === 'object' || egress !== undefined;
  const theirs = { ...only(RESTRICTING), image, ...(isClosed && { network: false }) };
  fromKeySettings({ ...theirs, ...only(HARMLESS) });
  const merged = restoredSettings(own ?? { settings: {} }, { settings: theirs });
  return {
    remembered: merged && { ...merged, settings: { ...only(HARMLESS), ...merged.settings } },
    dropped: REACHING.filter(
      (name) => name in told && (name !== 'network' || network === true || typeof network === 'object'),
    ),
  };
}
