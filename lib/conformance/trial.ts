import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Sandbox, Supervisor, SupervisorOptions } from '../contract/api.js';
import type { Backend, Container } from '../contract/backend.js';
import type { ExecResult } from '../contract/results.js';
import type { SandboxOptions } from '../contract/spec.js';
import { LABEL } from '../policy/identity.js';
import { createSupervisor } from '../supervisor/supervisor.js';
import { NEVER } from '../util/abort.js';
import { deferred } from '../util/timing.js';

const WAIT_MS = 90_000;

export const NO_RETENTION = { idleMs: Infinity, sleepMs: Infinity, removeMs: 0, dataMs: 0, trashMs: 0 };

export interface ConformanceOptions {
  /** Makes the backend under test. Each supervisor gets one of its own. */
  backend(): Backend;
  /** What every sandbox needs on this backend, such as an image. */
  sandbox?: SandboxOptions;
  /** Default: a temporary folder. */
  snapshotDir?: string;
}

export type Cases = Record<string, (trial: Trial) => Promise<void>>;

/** One test's throwaway profile and state directory. */
export class Trial {
  readonly backend: Backend;
  readonly folder = mkdtempSync(join(tmpdir(), 'sandkeeper-conformance-'));
  readonly profile = `conformance-${randomBytes(6).toString('hex')}`;
  readonly #options: ConformanceOptions;
  readonly #supervisors: Supervisor[] = [];

  constructor(options: ConformanceOptions) {
    this.#options = options;
    this.backend = options.backend();
  }

  supervisor({ sandbox, ...options }: SupervisorOptions = {}): Supervisor {
    const supervisor = createSupervisor({
      ...{ profile: this.profile, stateDir: join(this.folder, 'state'), backend: this.#options.backend() },
      snapshotDir: this.#options.snapshotDir ?? join(this.folder, 'snapshots'),
      ...{ reaper: false, shutdownMs: WAIT_MS, sandbox: { ...this.#options.sandbox, ...sandbox } },
      ...options,
    });
    this.#supervisors.push(supervisor);
    return supervisor;
  }

  /** The same key, each time from a new supervisor. */
  box(sandbox?: SandboxOptions, options?: SupervisorOptions): Sandbox {
    return this.supervisor({ ...options, sandbox }).sandbox('chat:42/a b');
  }

  containers(): Promise<Container[]> {
    return this.backend.list({ [LABEL.profile]: this.profile }, NEVER);
  }

  async runningCount(): Promise<number> {
    return (await this.containers()).filter(({ state }) => state === 'running').length;
  }

  async end(): Promise<void> {
    await Promise.all(this.#supervisors.map((supervisor) => supervisor.close()));
    const sweeper = this.supervisor({ retention: NO_RETENTION });
    try {
      await sweeper.stopAll();
      await sweeper.reap();
    } finally {
      await sweeper.close();
      rmSync(this.folder, { recursive: true, force: true });
    }
  }
}

export async function eventually(what: string, holds: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + WAIT_MS;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await sleep(200);
  }
}

/** Resolves once the command has printed something. */
export async function begin(box: Sandbox, command: string): Promise<{ result: Promise<ExecResult> }> {
  const printed = deferred();
  const result = box.exec(command, { onStdout: () => printed.resolve() });
  await Promise.race([printed.promise, result]);
  return { result };
}

export async function outputOf(box: Sandbox, command: string): Promise<string> {
  return (await box.exec(command)).stdout;
}
