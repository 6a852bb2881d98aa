import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { codeOf, SandboxError } from '../contract/errors.js';
import { digest, readable } from '../policy/identity.js';
import { decodeDocument, encodeDocument, randomId } from './files.js';
import { claimPlace } from './place.js';

export interface Install {
  scope: string;
  salt: string;
  /** The profile's folder. */
  root: string;
  /** For `DataLocation.place`. */
  place: string | undefined;
}

/** Whole or not at all, and the first writer wins. */
function writeOnce(path: string, content: object): void {
  const draft = `${path}.${randomId()}`;
  try {
    writeFileSync(draft, encodeDocument(content), { mode: 0o600, flush: true });
    linkSync(draft, path);
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

function readOrCreate(path: string, content: () => object): string {
  if (!statSync(path, { throwIfNoEntry: false })) writeOnce(path, content());
  return readFileSync(path, 'utf8');
}

function makePrivate(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { mode, uid } = statSync(folder);
  // A sticky folder, such as /tmp, is everyone's; what we keep inside it is private all the same.
  const isOursAlone = uid === process.getuid?.() && (mode & 0o1000) === 0;
  if (isOursAlone && (mode & 0o077) !== 0) chmodSync(folder, 0o700);
}

/** Synchronous, and done once, because an exit handler may be the first to need it. */
export function openInstall(stateDir: string, profile: string): Install {
  makePrivate(stateDir);
  const home = realpathSync(stateDir);
  const path = join(home, 'install.json');
  const install = decodeDocument(readOrCreate(path, () => ({ id: randomBytes(16).toString('hex') })));
  if (install === 'newer') {
    throw new SandboxError(
      'FILE_ERROR',
      `${stateDir} was written by a newer sandkeeper. Upgrade, or choose another stateDir.`,
    );
  }
  if (typeof install !== 'object' || typeof install.id !== 'string') {
    throw new SandboxError(
      'FILE_ERROR',
      `${path} is damaged. Restore it from a backup; or delete it, which keeps all disk data but leaves this install's containers for you to remove.`,
    );
  }
  const root = join(home, 'profiles', `${readable(profile).slice(0, 40)}-${digest(12, profile)}`);
  try {
    mkdirSync(root, { recursive: true, mode: 0o700 });
    readOrCreate(join(root, 'profile.json'), () => ({ name: profile }));
    // Made now, because a reset needs it when the disk is full.
    mkdirSync(join(root, 'trash'), { recursive: true, mode: 0o700 });
  } catch {
    // stop() needs only the id. Whatever has to write here fails by itself, and says why.
  }
  const name = claimPlace(home);
  const place = name === home ? undefined : digest(12, home);
  return { scope: digest(24, install.id, name, profile), salt: install.id, root, place };
}

/** The profiles that have used a state directory. */
export function listProfiles(stateDir: string): string[] {
  const folder = join(stateDir, 'profiles');
  if (!statSync(folder, { throwIfNoEntry: false })) return [];
  return readdirSync(folder).flatMap((name) => {
    try {
      const profile = decodeDocument(readFileSync(join(folder, name, 'profile.json'), 'utf8'));
      return typeof profile === 'object' && typeof profile.name === 'string' ? [profile.name] : [];
    } catch {
      return [];
    }
  });
}

export const isInstalled = (stateDir: string): boolean => existsSync(join(stateDir, 'install.json'));
