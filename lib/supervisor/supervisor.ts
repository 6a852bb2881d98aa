import type { DiagnoseOptions, Sandbox, Supervisor, SupervisorOptions } from '../contract/api.js';
import type { Diagnosis } from '../contract/backend.js';
import { messageOf, SandboxError } from '../contract/errors.js';
import type { Notes } from '../contract/notes.js';
import type { CloseReport, LifecycleReport, ReapReport, SandboxInfo, TrashEntry } from '../contract/results.js';
import type { SandboxOptions } from '../contract/spec.js';
import { lazyImport } from '../host/lazy-import.js';
import { listOptions, reapOptions } from '../options/call.js';
import { overlay, sandboxOptions } from '../options/sandbox.js';
import { anyName, parseSettings } from '../options/supervisor.js';
import { isNewerFormat, keyOf } from '../policy/identity.js';
import { keepingAlive } from '../util/timing.js';
import { createContext } from './create-context.js';
import { Shutdown } from './exit/shutdown.js';
import { SandboxHandle } from './handle/handle.js';
import type { Reach } from './key/reach.js';
import { KeyWorkers } from './key/workers.js';
import { listKeys } from './listing/keys.js';
import { listSandboxes } from './listing/listing.js';
import { profilesInUse } from './listing/profiles.js';
import { ensureNetwork } from './network/ensure.js';
import { Pool } from './pool/pool.js';
import { closeForwards } from './ports/listeners.js';
import { claimWorkspace, ensureProject } from './project/ensure.js';
import { Reaper } from './reaper/reaper.js';
import { Sweep } from './reaper/sweep.js';
import { visitorConfig } from './settings/resolve.js';
import { SandboxConfig } from './settings/sandbox-config.js';
import { type Access, accessFor } from './settings/want.js';
import { type Context, closedError } from './shared/context.js';
import { emptyTrash } from './storage/empty-trash.js';
import { notesOf } from './storage/notes.js';
import { listTrash } from './storage/trash.js';

const loadDoctor = lazyImport("sandkeeper's doctor", () => import('./doctor/diagnose.js'));

/** Does no I/O, and changes nothing about the process, until its first use. */
export function createSupervisor(options?: SupervisorOptions): Supervisor {
  return new SandboxSupervisor(options);
}

class SandboxSupervisor implements Supervisor {
  readonly notes: Notes;
  readonly #context: Context;
  readonly #config: SandboxConfig;
  readonly #workers: KeyWorkers;
  readonly #reaper: Reaper;
  readonly #pool: Pool;
  readonly #shutdown: Shutdown;

  constructor(options: SupervisorOptions | undefined) {
    this.#context = createContext(parseSettings(options));
    this.notes = notesOf(this.#context, () => this.#beginUse());
    this.#config = new SandboxConfig(this.#context, this.#context.settings.sandbox);
    this.#reaper = new Reaper(this.#context);
    this.#pool = new Pool(this.#context, this.#config);
    this.#workers = new KeyWorkers(this.#context, {
      onNewData: claimWorkspace,
      beforeCall: (...call) => ensureNetwork(...call).then(() => ensureProject(...call)),
      beforeStop: ({ context, key }) => closeForwards(context, key),
      // Background work starts once the first call has its container, so as not to compete with it.
      onProgress: () => {
        this.#reaper.start();
        this.#pool.refillSoon();
      },
    });
    this.#shutdown = new Shutdown(this.#context, this.#workers, this.#reaper, this.#pool);
  }

  sandbox(key: string, overrides?: SandboxOptions): Sandbox {
    const context = this.#context;
    anyName(key, 'key');
    const config =
      overrides === undefined
        ? this.#config
        : new SandboxConfig(context, overlay(context.settings.sandbox, sandboxOptions(overrides, 'overrides')));
    return this.#handle(key, accessFor(config, context.settings.startFrom));
  }

  attach(key: string): Sandbox {
    anyName(key, 'key');
    return this.#handle(key, accessFor(visitorConfig(this.#context, this.#context.settings.sandbox), 'visit'));
  }

  async warm(): Promise<void> {
    this.#beginUse();
    await keepingAlive(this.#pool.fill());
  }

  async list(options?: { disk?: boolean }): Promise<SandboxInfo[]> {
    const { disk = false } = listOptions(options, 'options');
    this.#beginUse();
    return keepingAlive(listSandboxes(this.#context, this.#workers, disk));
  }

  async keys(): Promise<string[]> {
    this.#beginUse();
    return keepingAlive(listKeys(this.#context));
  }

  async stopAll(): Promise<(LifecycleReport & { key: string })[]> {
    this.#beginUse();
    const reports = this.#stopAll();
    const { stopAlls } = this.#shutdown;
    const ended: Promise<unknown> = Promise.allSettled([reports]).then(() => stopAlls.delete(ended));
    stopAlls.add(ended);
    return reports;
  }

  async reap(options?: { dryRun?: boolean }): Promise<ReapReport> {
    const { dryRun = false } = reapOptions(options, 'options');
    this.#beginUse();
    return keepingAlive(dryRun ? new Sweep(this.#context).run(true) : this.#reaper.sweep('reap() was called'));
  }

  async trash(key?: string): Promise<TrashEntry[]> {
    if (key !== undefined) anyName(key, 'key');
    this.#beginUse();
    return keepingAlive(listTrash(this.#context, key));
  }

  async emptyTrash(key?: string): Promise<ReapReport> {
    if (key !== undefined) anyName(key, 'key');
    this.#beginUse();
    return keepingAlive(emptyTrash(this.#context, key));
  }

  async profiles(): Promise<string[]> {
    this.#beginUse();
    return keepingAlive(profilesInUse(this.#context));
  }

  async diagnose(options?: DiagnoseOptions): Promise<Diagnosis[]> {
    this.#beginUse();
    return keepingAlive((await loadDoctor()).diagnose(this.#context, options));
  }

  close(): Promise<CloseReport> {
    return this.#shutdown.close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  #handle(key: string, access: Access): SandboxHandle {
    const worker: Reach['worker'] = (otherKey) => {
      this.#beginUse();
      return this.#workers.open(otherKey ?? key);
    };
    return new SandboxHandle({ context: this.#context, key, access, worker });
  }

  #beginUse(): void {
    if (this.#shutdown.isClosed) throw closedError();
    this.#shutdown.arm();
  }

  async #stopAll(): Promise<(LifecycleReport & { key: string })[]> {
    const stop = async (key: string): Promise<LifecycleReport & { key: string }> => ({
      key,
      ...(await this.#workers.open(key).stop('stop')),
    });
    // Our own first, so that their commands are killed at once.
    const ownKeys = this.#workers.all.map(({ hold }) => hold.key);
    const own = Promise.allSettled(ownKeys.map(stop));
    const failures: unknown[] = [];
    this.#shutdown.stopAllsInFlight++;
    const allKeys = await keepingAlive(this.#keysWithContainers()).catch((error) => void failures.push(error));
    const others = Promise.allSettled((allKeys ?? []).filter((key) => !ownKeys.includes(key)).map(stop));
    this.#shutdown.stopAllsInFlight--;

    const outcomes = [...(await own), ...(await others)];
    failures.push(...outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : [])));
    const reports = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
    if (failures.length === 0) return reports;
    if (outcomes.length === 0) throw failures[0];
    const message = `stopAll() stopped ${reports.length} of ${outcomes.length} known sandboxes. ${messageOf(failures[0])}`;
    throw new SandboxError('TEARDOWN_FAILED', message, { cause: new AggregateError(failures) });
  }

  async #keysWithContainers(): Promise<string[]> {
    const containers = await this.#context.containers.all(this.#context.signal);
    return [...new Set(containers.filter((container) => !isNewerFormat(container)).map(keyOf))];
  }
}
