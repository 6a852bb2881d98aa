import { randomBytes } from 'node:crypto';
import { link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { SupervisorOptions } from '../contract/api.js';
import { codeOf } from '../contract/errors.js';
import { resolveHostPath } from '../options/mounts.js';
import { defaultStateDir } from '../options/supervisor.js';
import { digest } from '../policy/identity.js';
import { stateError, unlessMissing } from '../state/files.js';

export const API_KEY_VARIABLE = 'SANDKEEPER_API_KEY';

/** A link gives the file its name only once it is whole, and only if no other server has been quicker. */
async function makeKeyFile(path: string): Promise<void> {
  const draft = `${path}.${randomBytes(6).toString('hex')}`;
  try {
    // Some of E2B's SDKs take no key of another form.
    await writeFile(draft, `e2b_${randomBytes(20).toString('hex')}\n`, { mode: 0o600 });
    await link(draft, path).catch((error) => codeOf(error) === 'EEXIST' || Promise.reject(error));
  } finally {
    await rm(draft, { force: true });
  }
}

/** The profile's own key, which is made at its first use. */
export async function keptApiKey({
  stateDir = defaultStateDir(),
  profile = 'default',
}: SupervisorOptions): Promise<string> {
  const folder = join(resolveHostPath(stateDir), 'api-keys');
  const path = join(folder, digest(16, 'profile', profile));
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    if (!(await unlessMissing(readFile(path), undefined))) await makeKeyFile(path);
    return (await readFile(path, 'utf8')).trim();
  } catch (error) {
    throw stateError(stateDir, error);
  }
}
