import { closeSync, openSync, readSync, realpathSync } from 'node:fs';
import { basename, delimiter, dirname, resolve } from 'node:path';
import which from 'which';
import { SandboxError } from '../contract/errors.js';
import { resolveHostPath } from '../options/mounts.js';
import { throwIfShortage } from './shortage.js';

/** Where engines install their clients. A program that is started from the Dock or by launchd has none of them on PATH. */
const MACOS_FOLDERS = [
  '/usr/local/bin',
  '/opt/homebrew/bin',
  '~/.docker/bin',
  '~/.orbstack/bin',
  '/opt/podman/bin',
  '/Applications/Docker.app/Contents/Resources/bin',
];

const foldersOnPath = (): string[] => (process.env.PATH ?? '').split(delimiter).filter(Boolean);
const usualFolders = (): string[] =>
  process.platform === 'darwin' ? MACOS_FOLDERS.map((path) => resolveHostPath(path)) : [];

export function refuseWindows(): void {
  if (process.platform !== 'win32') return;
  throw new SandboxError(
    'ENGINE_NOT_FOUND',
    "sandkeeper does not run on Windows itself, which has no FIFOs or process groups. Run this program in WSL 2, with an engine there or Docker Desktop's WSL integration.",
  );
}

/** The first of these programs that is installed. A name with a slash is a path. */
export function locate(names: readonly string[]): string {
  refuseWindows();
  // An empty search path would stand for the working directory.
  for (const folders of [foldersOnPath(), usualFolders()]) {
    for (const name of names.filter((name) => name.includes('/') || folders.length > 0)) {
      const program = name.includes('/') ? resolveHostPath(name) : name;
      const found = which.sync(program, { path: folders.join(delimiter), nothrow: true });
      if (found) return resolve(found);
    }
  }
  throw new SandboxError(
    'ENGINE_NOT_FOUND',
    `The engine is not installed: found no ${names.join(' or ')} to run. Install it, add it to PATH, or give its path as the backend's \`binary\`.`,
  );
}

/** A link that leads nowhere stands for itself. */
export function realPathOf(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/** PATH for a client, which looks there for its credential helpers. They are installed beside it. */
export function searchPathFor(file: string): string {
  const folders = [...foldersOnPath(), dirname(file), dirname(realPathOf(file)), ...usualFolders()];
  return [...new Set(folders)].join(delimiter);
}

/** A script or a launcher, such as Snap's, may add any flag or variable to the program that it stands for. */
export function isProgramItself(file: string, name: string): boolean {
  if (!basename(realPathOf(file)).startsWith(name)) return false;
  try {
    const [descriptor, start] = [openSync(file, 'r'), Buffer.alloc(4)];
    try {
      readSync(descriptor, start);
    } finally {
      closeSync(descriptor);
    }
    // ELF, Mach-O, and Mach-O for several processors.
    return ['7f454c46', 'cffaedfe', 'cafebabe'].includes(start.toString('hex'));
  } catch (error) {
    return throwIfShortage(error) ?? false;
  }
}
