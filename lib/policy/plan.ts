// What to do next with the container that a key has. The caller takes that step, notes what it found, and asks again.
import type { Spec } from '../contract/spec.js';
import { OPTIONAL_MOUNTS } from './fingerprint.js';
import { RESIZABLE } from './limits.js';

/** What `when-idle` may roll out. Any other setting, a backend's own included, is taken to isolate. */
const CAN_WAIT = [
  'image',
  'lifetime',
  'workspace',
  'cpus',
  'memoryMb',
  'diskMb',
  'pids',
  'shmMb',
  'tmpMb',
  'entrypoint',
  'labels',
];

const MAY_NOT = 'may not be replaced (onChange is "refuse")';
const HAS_MEMORY = 'has its workspace in memory, which is lost with its container';
const NO_WALLS =
  "An older sandkeeper made this container, and it can't be fenced, so it may reach private addresses. stop() it to get a new one with the same disk data.";

export interface Desired {
  mayCreate: boolean;
  /** `keep-memory` refuses too, for the sake of the files that the container has in memory. */
  onChange: Spec['onChange'] | 'keep-memory';
}

/** What is optional here costs a call, and is undefined until a step has found it out. */
export interface Observed {
  /** `dead`: it is down, and could not be woken. */
  state: 'running' | 'down' | 'dead';
  /** A snapshot waits for the key, and the container is from before that, or was given only a part of it. */
  isOvertaken: boolean;
  /** Why it is of no use, whatever its settings. */
  defect: string | undefined;
  /** The settings in which it is not as desired. */
  changed: readonly string[];
  /** Only for a container of a release that raised no walls. `missing`: it can't be given any. */
  walls?: 'unseen' | 'right' | 'missing';
  /** Who is using it; null for nobody. */
  user?: string | null;
  /** The limits that a resize has left waiting; `fixed` if the container can't be resized. */
  limits?: readonly string[] | 'fixed';
  /** Whether the image of its successor is there. */
  hasImage?: boolean;
}

export type Step =
  | { name: 'ask-who-uses-it' | 'wake' | 'retrofit-walls' | 'resize' | 'look-for-image' | 'pull' | 'leave' }
  | { name: 'attach'; outdated: string[]; warning?: string }
  | { name: 'remove' | 'refuse'; reason: string };

const isLimit = (name: string): boolean => RESIZABLE.some((limit) => limit === name);

export function plan({ mayCreate, onChange }: Desired, observed: Observed): Step {
  const { state, defect, user, limits, hasImage } = observed;
  const remove = (reason: string): Step => (mayCreate ? { name: 'remove', reason } : { name: 'leave' });
  // A mistyped image must not cost the user what was installed in the old container.
  const replace = (reason: string): Step =>
    hasImage || !mayCreate ? remove(reason) : { name: hasImage === undefined ? 'look-for-image' : 'pull' };
  if (observed.isOvertaken) return remove('a rollback or a fork had not finished with it');
  if (defect) return replace(defect);

  const changed = observed.changed.filter((name) => limits === 'fixed' || !isLimit(name));
  if (observed.walls === 'missing' && mayCreate) changed.push('network');
  if (changed.length > 0 && onChange !== 'refuse' && onChange !== 'keep-memory') {
    if (user === undefined) return { name: 'ask-who-uses-it' };
    if (user === null) return replace(`its settings changed (${changed.join(', ')})`);
  }
  const binding = changed.filter((name) => name !== OPTIONAL_MOUNTS);
  const refused = binding.filter((name) => onChange !== 'when-idle' || !CAN_WAIT.includes(name));
  const why = user ? `is in use by ${user}` : onChange === 'keep-memory' ? HAS_MEMORY : MAY_NOT;
  if (refused.length > 0)
    return { name: 'refuse', reason: `was created with other settings (${refused.join(', ')}) and ${why}` };

  if (state === 'dead') return remove('it could not run again');
  if (state === 'down') return { name: 'wake' };
  if (observed.walls === 'unseen') return { name: 'retrofit-walls' };
  if (limits === undefined) return { name: 'resize' };
  const outdated = [...binding, ...(limits === 'fixed' ? [] : limits)];
  if (observed.walls === 'missing') return { name: 'attach', outdated, warning: NO_WALLS };
  if (binding.length === changed.length) return { name: 'attach', outdated };
  return {
    name: 'attach',
    outdated,
    warning: `An optional mount has come or gone. The sandbox ${why}, so it keeps the mounts that it has.`,
  };
}
