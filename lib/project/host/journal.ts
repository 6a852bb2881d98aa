// Changes the host's working tree, all or nothing. Each old file is moved into a folder of the project, and each new one
// out of it. While that folder has its plan, the next apply undoes what was done.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, type Stats } from 'node:fs';
import { chmod, lchown, lstat, mkdir, readFile, rename, rm, rmdir, symlink, unlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, SandboxError } from '../../contract/errors.js';
import { fromBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import { isRecord } from '../../options/schema.js';
import { Owners } from '../../state/owners.js';
import { NEVER } from '../../util/abort.js';
import { parseJson } from '../../util/json.js';
import { type Change, isSame, type Version } from '../change.js';
import { contentBudget } from '../limits.js';
import { foldersOf, isSafePath, JOURNAL } from '../paths.js';
import { Folder } from './folder.js';

const FORMAT = 1;

/** `becomes` is the hash of the new contents. */
type Step = { path: string; becomes: string | undefined };

const planIn = (root: string): string => join(root, JOURNAL, 'plan.json');
const fileIn = (root: string, index: number, age: 'old' | 'new'): string => join(root, JOURNAL, `${index}.${age}`);
const hashOf = (version: Version | undefined): string | undefined =>
  version && createHash('sha256').update(version.data).digest('hex');

/** Afresh each time: on a disk that ignores case, a link that was just made may stand where a folder is expected. */
const readNow = (root: string, path: string): Version | undefined => new Folder(root).read(path, contentBudget());

/** A supervisor's lock keeps out only its own profile and backend, so the journal itself shows that its writer lives. */
const writerOf = (root: string): Owners => new Owners(join(root, JOURNAL), 'writer');

const busy = (root: string): SandboxError =>
  new SandboxError('CONFLICT', `Another apply to ${root} is under way. Try again when it has ended.`);

function openJournal(root: string): Owners {
  try {
    mkdirSync(join(root, JOURNAL), { mode: 0o700 });
  } catch (error) {
    throw codeOf(error) === 'EEXIST' ? busy(root) : error;
  }
  const writer = writerOf(root);
  // A project may be on a disk that has no FIFOs.
  try {
    writer.register(NEVER);
  } catch {}
  return writer;
}

export function refuseInterrupted(root: string): void {
  if (existsSync(planIn(root)))
    throw new SandboxError(
      'CONFLICT',
      `An apply to ${root} has not finished. Run \`sandkeeper apply\` again to finish it.`,
    );
}

/** What root makes belongs to the project's owner. */
async function giveTo({ uid, gid }: Stats, path: string | Buffer): Promise<void> {
  if (process.getuid?.() === 0) await lchown(path, uid, gid).catch(() => {});
}

async function makeFolders(root: string, path: string, owner: Stats): Promise<void> {
  const folder = new Folder(root);
  for (const parent of foldersOf(path)) {
    if ((await lstat(folder.at(parent)).catch(() => undefined))?.isDirectory()) continue;
    await mkdir(folder.at(parent));
    await giveTo(owner, folder.at(parent));
  }
}

/** As git does, it takes the folders that are left empty. */
async function prune(root: string, path: string): Promise<void> {
  const folder = new Folder(root);
  try {
    for (const parent of foldersOf(path).reverse()) if (folder.isFolder(parent)) await rmdir(folder.at(parent));
  } catch {}
}

/** A file keeps its permissions, but for the right to run it. */
async function stage(draft: string, { mode, data }: Version, old: Stats | undefined, owner: Stats): Promise<void> {
  if (mode === MODE.link) await symlink(data, draft);
  else await writeFile(draft, data, { flag: 'wx', mode: mode === MODE.program ? 0o777 : 0o666 });
  if (mode !== MODE.link && old?.isFile()) {
    const [kept, isProgram] = [old.mode & 0o777, mode === MODE.program];
    const toggled = isProgram ? kept | ((kept & 0o444) >> 2) : kept & 0o666;
    await chmod(draft, Boolean(kept & 0o100) === isProgram ? kept : toggled);
  }
  await giveTo(old ?? owner, draft);
}

async function readPlan(root: string): Promise<Step[]> {
  const journal = new Folder(root);
  if (!journal.find(`${JOURNAL}/plan.json`)) return [];
  const plan = parseJson(await readFile(planIn(root), 'utf8'));
  const isStep = (step: unknown): step is Step =>
    isRecord(step) && typeof step.path === 'string' && isSafePath(step.path);
  if (isRecord(plan) && plan.format === FORMAT && Array.isArray(plan.steps) && plan.steps.every(isStep))
    return plan.steps;
  const fix = 'Upgrade sandkeeper; or take the old files that you need from that folder, and delete it.';
  throw new SandboxError('FILE_ERROR', `${planIn(root)} is damaged, or from a newer sandkeeper. ${fix}`);
}

/** Puts back what an unfinished apply had changed. A file that the user has written since stays. */
export async function undoInterrupted(root: string): Promise<void> {
  const journal = new Folder(root).stats(JOURNAL);
  if (journal?.isDirectory() && writerOf(root).stateOf('writer') === 'alive') throw busy(root);
  if (journal) await undo(root);
}

async function undo(root: string): Promise<void> {
  const owner = await lstat(root);
  const steps = await readPlan(root);
  for (const [index, { path, becomes }] of [...steps.entries()].reverse()) {
    const has = (age: 'old' | 'new'): boolean => new Folder(root).stats(`${JOURNAL}/${index}.${age}`) !== undefined;
    const target = new Folder(root).at(path);
    if (becomes && !has('new') && hashOf(readNow(root, path)) === becomes)
      await rename(target, fileIn(root, index, 'new'));
    if (has('old') && !new Folder(root).stats(path)) {
      await makeFolders(root, path, owner);
      await rename(fileIn(root, index, 'old'), target);
    }
    await prune(root, path);
  }
  if (steps.length > 0) await unlink(planIn(root));
  await rm(join(root, JOURNAL), { recursive: true, force: true });
}

async function take(root: string, index: number, { path, before, after }: Change, owner: Stats): Promise<void> {
  const target = new Folder(root).at(path);
  if (!isSame(readNow(root, path), before)) {
    const message = `${fromBytes(path)} changed on the host during the apply, so nothing was applied. Try again.`;
    throw new SandboxError('CONFLICT', message, { files: [fromBytes(path)] });
  }
  if (before) await rename(target, fileIn(root, index, 'old'));
  if (!after) return prune(root, path);
  await makeFolders(root, path, owner);
  await rmdir(target).catch(() => {});
  await rename(fileIn(root, index, 'new'), target);
}

/** Each write's `before` is what the working tree has now. */
export async function writeAll(root: string, writes: readonly Change[]): Promise<void> {
  if (writes.length === 0) return;
  const [folder, owner] = [new Folder(root), await lstat(root)];
  const writer = openJournal(root);
  try {
    await writeFile(join(root, JOURNAL, '.gitignore'), '*\n');
    for (const [index, { path, before, after }] of writes.entries())
      if (after) await stage(fileIn(root, index, 'new'), after, before && folder.stats(path), owner);
    const steps = writes.map(({ path, after }): Step => ({ path, becomes: hashOf(after) }));
    await writeFile(`${planIn(root)}.new`, JSON.stringify({ format: FORMAT, steps }));
    await rename(`${planIn(root)}.new`, planIn(root));
    for (const [index, write] of writes.entries()) await take(root, index, write, owner);
    await unlink(planIn(root));
  } finally {
    await undo(root).finally(() => writer.end(true));
  }
}
