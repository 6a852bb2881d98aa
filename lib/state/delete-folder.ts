import { existsSync } from 'node:fs';
import { lstat, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { SandboxError } from '../contract/errors.js';
import type { Scrub } from '../contract/store.js';
import { systemCommand } from '../host/command.js';
import { run } from '../host/subprocess.js';
import { removeFile, unlessMissing } from './files.js';

/** Never a file's mode: the snapshots of 0.2.0 share their files. */
const OPEN_FOLDERS = ['-type', 'd', '!', '-perm', '-700', '-exec', 'chmod', 'u+rwx', '{}', ';'];

/**
 * Deletes a folder with a sandbox's files. The system's rm follows no link, and unlike Node's copes with any depth in
 * bounded memory. With `names`, those entries hold the sandbox's files, and the rest are ours and go last.
 */
export async function deleteFolder(
  path: string,
  scrub: Scrub,
  signal: AbortSignal,
  names?: () => Promise<string[]>,
): Promise<void> {
  // Someone may have put a link in place of the folder. What it leads to is theirs.
  if (!(await unlessMissing(lstat(path), undefined))?.isDirectory()) return removeFile(path);
  const attempts = [async () => {}, () => run(systemCommand('find', path, ...OPEN_FOLDERS), signal), () => scrub(path)];
  const doomed = names ? (await names()).map((name) => join(path, name)) : [path];
  let complaint = '';
  for (const prepare of attempts) {
    if (!existsSync(path)) return;
    await prepare();
    const result = await run(systemCommand('rm', '-rf', ...doomed), signal);
    if (result.exitCode === 0) return rm(path, { recursive: true, force: true });
    complaint = result.stderr.slice(0, 300).trim();
  }
  throw new SandboxError('FILE_ERROR', `Could not delete ${path}: ${complaint}. Delete it as root.`);
}
