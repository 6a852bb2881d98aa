// What a path or a link from the sandbox may be. No I/O.
import { fromBytes } from '../link/files/entry.js';
import { MODE } from '../link/project.js';
import type { Version } from './change.js';

/** The folder in which an apply keeps what it needs to be undone. */
export const JOURNAL = '.sandkeeper-apply';

const MAX_PATH_BYTES = 4096;
const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 64;

/** HFS+ takes no notice of these. */
const INVISIBLE = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;
/** With the other names that NTFS has for a folder. */
const RESERVED = /(^|[/\\])(\.git|git~\d+|\.sandkeeper-apply)[. ]*($|[/\\:])/;
/** git refuses to read these through a link. Where a disk ignores case, it reads them under other spellings too. */
const SETTINGS_FILE = /(^|\/)\.git(modules|ignore|attributes)$/;

export const folded = (path: string): string => fromBytes(path).replace(INVISIBLE, '').normalize('NFKC').toLowerCase();

export function isSafePath(path: string): boolean {
  if (path.length > MAX_PATH_BYTES || path.includes('\0')) return false;
  const isName = (name: string, depth: number): boolean =>
    depth < MAX_DEPTH && !/^\.{0,2}$/.test(name) && name.length <= MAX_NAME_BYTES;
  const plain = folded(path);
  return (
    path.split('/').every(isName) && !RESERVED.test(plain) && SETTINGS_FILE.test(plain) === SETTINGS_FILE.test(path)
  );
}

export const parentOf = (path: string): string => path.slice(0, Math.max(path.lastIndexOf('/'), 0));

/** From the outermost in, without the project itself. */
export function foldersOf(path: string): string[] {
  const folders: string[] = [];
  for (let slash = path.indexOf('/'); slash >= 0; slash = path.indexOf('/', slash + 1))
    folders.push(path.slice(0, slash));
  return folders;
}

export function allFoldersOf(paths: readonly string[]): Set<string> {
  const folders = new Set<string>();
  for (const path of paths) for (const folder of foldersOf(path)) folders.add(folder);
  return folders;
}

export const within = (folder: string, name: string): string => (folder && name ? `${folder}/${name}` : folder + name);

/** A target may climb only at its start: after a name, which may be a link, nobody can tell where `..` leads. */
export function isUnsafeLink(path: string, version: Version | undefined): boolean {
  if (version?.mode !== MODE.link) return false;
  const target = version.data.toString('latin1', 0, MAX_PATH_BYTES + 1);
  if (/^$|^\//.test(target) || target.length > MAX_PATH_BYTES || SETTINGS_FILE.test(folded(path))) return true;
  const names = target.split('/').filter((name) => name !== '' && name !== '.');
  const climbs = [...names, ''].findIndex((name) => name !== '..');
  return climbs > foldersOf(path).length || (climbs < names.length && !isSafePath(names.slice(climbs).join('/')));
}

/** Beside `objects` and `refs`, it makes a folder a repository, whose `config` any git that is run there obeys. */
function isRepositoryHead(path: string, version: Version | undefined): boolean {
  if (!version || !/(^|\/)head$/.test(folded(path))) return false;
  return /^((ref:\s*)?refs\/|[0-9a-f]{40})/i.test(version.data.toString('latin1', 0, 256));
}

/** Why this version may not be put at this path of the host. */
export function objectionTo(path: string, version: Version | undefined): string | undefined {
  if (isUnsafeLink(path, version)) return REASON.link;
  return isRepositoryHead(path, version) ? REASON.repository : undefined;
}

export const REASON = {
  name: 'its name is not allowed',
  link: 'it is a link that leads out of the project',
  repository: 'git would take its folder for a repository',
  ignored: 'git ignores it on the host',
  submodule: 'it belongs to a submodule',
} as const;
