import type { UserOption } from '../../contract/files.js';
import type { Place } from '../../link/files/files.js';
import { sandboxPath } from '../../options/call.js';
import type { Reach } from '../key/reach.js';

/** Read `start` only once the call has its container: the key's record may hold it. */
export function placeOf({ access }: Reach, path: unknown, { user }: UserOption, name = 'path'): Place {
  return {
    user,
    path: sandboxPath(path, name),
    get start() {
      return access.inForce.config.spec.cwd;
    },
  };
}
