// The image's WORKDIR is kept like /workspace. docs/images.md describes that.
import { asHome } from './accounts.js';
import { digest } from './identity.js';
import { type DataFolder, isWithin } from './layout.js';

/** Besides those that can be no home: where packages are installed, and what holds other users' homes or our own files. */
export const SYSTEM_FOLDER =
  /^\/(boot|home|opt|var\/(cache|log|spool)|(usr(\/local)?\/(s?bin|lib(32|64|x32|exec)?|include|etc)|var\/lib\/(dpkg|apt|rpm|sandkeeper[^/]*))(\/.*)?|usr\/local\/share)$/;

/** Undefined for a system folder, and for one that lies in any of `mounted` and so is kept or shared already. */
export function workdirFolder(workdir: string, mounted: readonly { target: string }[]): DataFolder | undefined {
  const target = asHome(workdir);
  if (!target || SYSTEM_FOLDER.test(target) || mounted.some((mount) => isWithin(target, mount.target)))
    return undefined;
  return { folder: `workdir-${digest(8, target)}`, target };
}
