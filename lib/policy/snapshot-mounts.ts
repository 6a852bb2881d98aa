// A snapshot holds nothing that the user mounted.
import { SandboxError } from '../contract/errors.js';
import { WORKSPACE } from './layout.js';

type Mounts = readonly { target: string; readOnly: boolean }[];

export const writableTargets = (mounts: Mounts = []): string[] =>
  mounts.filter(({ readOnly }) => !readOnly).map(({ target }) => target);

/** Such a snapshot would hold none of the work, and its rollback would bring none back. */
export function refuseMountedWorkspace(mounted: readonly string[]): void {
  if (!mounted.includes(WORKSPACE)) return;
  throw new SandboxError(
    'UNSUPPORTED',
    `${WORKSPACE} is a mount, which a snapshot or a fork does not copy and a rollback does not restore. Use version control for that folder, or copy it in with files.upload() or \`sandkeeper cp\` in place of the mount.`,
  );
}
