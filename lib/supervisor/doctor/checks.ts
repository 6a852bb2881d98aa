import { accessSync, constants, readFileSync, statfsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Backend, Diagnosis } from '../../contract/backend.js';
import { failure } from '../../policy/diagnosis.js';
import { LABEL } from '../../policy/identity.js';
import { decodeDocument, stateError } from '../../state/files.js';
import { formatBytes } from '../../util/sizes.js';
import { inspectEgress } from '../settings/host-check.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';

const LOW_SPACE_BYTES = 1024 ** 3;

export async function checkEngine(backend: Backend, signal: AbortSignal): Promise<Diagnosis[]> {
  try {
    if (backend.diagnose) return await backend.diagnose(signal);
    await backend.list({ [LABEL.managed]: '1' }, signal);
    return [{ check: 'engine', status: 'ok', detail: `${backend.name} answers` }];
  } catch (error) {
    return [failure('engine', error)];
  }
}

function nearestExisting(path: string): string {
  return statSync(path, { throwIfNoEntry: false }) ? path : nearestExisting(dirname(path));
}

function installProblem(stateDir: string): Pick<Diagnosis, 'detail' | 'fix'> | undefined {
  const path = join(stateDir, 'install.json');
  if (!statSync(path, { throwIfNoEntry: false })) return undefined;
  const install = decodeDocument(readFileSync(path, 'utf8'));
  if (install === 'newer') return { detail: `a newer sandkeeper wrote ${path}`, fix: 'Upgrade sandkeeper.' };
  if (typeof install === 'object' && typeof install.id === 'string') return undefined;
  const fix = "Restore it from a backup; or delete it, and remove this install's containers yourself.";
  return { detail: `${path} is damaged`, fix };
}

/** Looks, and creates nothing. */
export function checkStateDir(stateDir: string): Diagnosis {
  const check = 'state directory';
  try {
    const existing = nearestExisting(stateDir);
    // The slash makes a file fail.
    accessSync(`${existing}/`, constants.R_OK | constants.W_OK | constants.X_OK);
    const problem = installProblem(stateDir);
    if (problem) return { check, status: 'failed', ...problem };
    const { bavail, bsize } = statfsSync(existing);
    const detail = `${stateDir} (${existing === stateDir ? '' : 'not created yet; '}${formatBytes(bavail * bsize)} free)`;
    if (bavail * bsize >= LOW_SPACE_BYTES) return { check, status: 'ok', detail };
    return { check, status: 'warning', detail, fix: 'Free some space: `sandkeeper ls` shows what each sandbox uses.' };
  } catch (error) {
    return failure(check, stateError(stateDir, error));
  }
}

export async function checkEgress(
  { spec: { egress } }: SandboxConfig,
  clashes: readonly string[],
): Promise<Diagnosis[]> {
  const check = 'egress proxy';
  if (!egress) return [{ check, status: 'ok', detail: 'none is configured' }];
  const { problems } = await inspectEgress(egress);
  const status = egress.enforce ? 'failed' : 'warning';
  const fixOf = (problem: string): string =>
    problem.includes(egress.caCertPath)
      ? "Give the path of the proxy's CA certificate, in a file of its own."
      : 'Start the proxy, or correct its address.';
  const found = [
    ...problems.map((detail): Diagnosis => ({ check, status, detail, fix: fixOf(detail) })),
    ...clashes.map(
      (detail): Diagnosis => ({ check, status, detail, fix: "Correct that in the host's configuration." }),
    ),
  ];
  // The URL may hold a password.
  return found.length > 0 ? found : [{ check, status: 'ok', detail: `listening at ${new URL(egress.proxyUrl).host}` }];
}
