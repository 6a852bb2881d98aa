import { randomBytes } from 'node:crypto';
import { closeSync, mkdtempSync, openSync, rmSync, symlinkSync, unlinkSync, writeFileSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, SandboxError } from '../../contract/errors.js';
import { throwIfShortage } from '../../host/shortage.js';
import type { EngineChoice } from './engine-choice.js';

/** The clients read an env file with a scanner that stops at 64 KiB. */
const MAX_LINE_BYTES = 60_000;

/** Names that the client, or what it starts, would obey if they were in its environment. */
const STEERS_CLIENT =
  /^(PATH|HOME|USER|LOGNAME|SHELL|ENV|IFS|TMPDIR|TZ|LANG|KUBECONFIG)$|^(_?CONTAINERS?|DOCKER|PODMAN|BUILDAH|REGISTRY|STORAGE|XDG|LD|DYLD|SSL|SSH|DBUS|BASH|LC|OTEL|LISTEN|NOTIFY)_|^GO[A-Z]+$|_PROXY$/i;

/** How one `run` gets the container's variables, with no value on its command line. Dispose of it afterwards. */
export interface Handover {
  args: string[];
  env: NodeJS.ProcessEnv;
  /** A descriptor for the client's stdin. */
  input: number;
  dispose(): void;
}

/** A file that has no name by the time it holds anything, so that no crash can leave it behind. */
function namelessFile(text: string): number {
  const path = join(tmpdir(), `sandkeeper-${randomBytes(8).toString('hex')}`);
  const descriptor = openSync(path, 'wx+', 0o600);
  try {
    unlinkSync(path);
    const bytes = Buffer.from(text);
    // Written by position, so that the reader starts at the beginning.
    for (let done = 0; done < bytes.length; ) done += writeSync(descriptor, bytes, done, bytes.length - done, done);
    return descriptor;
  } catch (error) {
    closeSync(descriptor);
    throw error;
  }
}

/** Docker's client injects the proxies of its config.json, credentials and all, and has no flag against it. */
function configWithoutProxies(choice: EngineChoice): string | undefined {
  const config = choice.config();
  if (!Object.keys(config).some((name) => name.toLowerCase() === 'proxies')) return undefined;
  const copy = mkdtempSync(join(tmpdir(), 'sandkeeper-'));
  const { currentContext, HttpHeaders } = config;
  writeFileSync(join(copy, 'config.json'), JSON.stringify({ currentContext, HttpHeaders }));
  for (const name of ['contexts', 'ca.pem', 'cert.pem', 'key.pem'])
    symlinkSync(join(choice.configFolder, name), join(copy, name));
  return copy;
}

function inTemporaryFolder<T>(write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (error instanceof SandboxError) throw error;
    throwIfShortage(error);
    const message = `Could not write in ${tmpdir()}: ${messageOf(error)}. Point TMPDIR at a folder that this process may write.`;
    throw new SandboxError('CREATE_FAILED', message, { cause: error });
  }
}

export function handOver(
  variables: Readonly<Record<string, string>>,
  isPodman: boolean,
  choice: EngineChoice,
): Handover {
  const lines: string[] = [];
  const aliased: string[] = [];
  const inherited: Record<string, string> = {};
  for (const [name, value] of Object.entries(variables)) {
    if (!/[\r\n]/.test(value) && Buffer.byteLength(name + value) < MAX_LINE_BYTES) {
      lines.push(`${name}=${value}\n`);
    } else if (STEERS_CLIENT.test(name)) {
      // The agent gives it back its name.
      aliased.push(name);
      inherited[`_SANDKEEPER_ALIAS_${name}`] = value;
    } else {
      inherited[name] = value;
    }
  }
  if (aliased.length > 0) lines.push(`_SANDKEEPER_ALIASES=${aliased.join(' ')}\n`);

  const config = isPodman ? undefined : inTemporaryFolder(() => configWithoutProxies(choice));
  const input = inTemporaryFolder(() => namelessFile(lines.join('')));
  return {
    args: ['--env-file=/dev/stdin', ...Object.keys(inherited).map((name) => `--env=${name}`)],
    env: { ...inherited, ...(config && { DOCKER_CONFIG: config }) },
    input,
    dispose() {
      closeSync(input);
      if (config) rmSync(config, { recursive: true, force: true });
    },
  };
}
