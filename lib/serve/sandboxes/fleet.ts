import type { Supervisor } from '../../index.js';
import { after } from '../../util/timing.js';
import type { Warn } from '../http/app.js';
import { hasCode, messageOf, stopping } from '../http/failure.js';
import type { Keys } from '../keys.js';
import { dueAt, type Entry, isDue, keyOf } from './entry.js';
import { Ledger } from './ledger.js';
import type { Templates } from './templates.js';
import { Tenant } from './tenant.js';

/** How soon a server learns of what another has done to a sandbox that gets no request here. */
const SURVEY_MS = 5000;

export interface FleetOptions {
  supervisor: Supervisor;
  keys: Keys;
  templates: Templates;
  maxSandboxes: number;
  warn: Warn;
  /** Does what an entry's time calls for, if it is still due. */
  settle(fleet: Fleet, id: string): Promise<void>;
}

/** Keeps this process in step with the ledger: a timer for each entry, and a tenant for each sandbox that it uses. */
export class Fleet {
  readonly supervisor: Supervisor;
  readonly keys: Keys;
  readonly templates: Templates;
  readonly maxSandboxes: number;
  readonly ledger: Ledger;
  /** Entries that this process is about to write, by whether they are snapshots. They count towards the limits. */
  readonly coming = new Map<string, boolean>();

  readonly #options: FleetOptions;
  readonly #tenants = new Map<string, Tenant>();
  readonly #timers = new Map<string, () => void>();
  readonly #settling = new Map<string, Promise<void>>();
  #cancelSurvey = (): void => {};
  #isClosed = false;

  constructor(options: FleetOptions) {
    this.#options = options;
    this.supervisor = options.supervisor;
    this.keys = options.keys;
    this.templates = options.templates;
    this.maxSandboxes = options.maxSandboxes;
    this.ledger = new Ledger(options.supervisor.notes, (id, entry) => this.#follow(id, entry));
  }

  /** Reads every entry now, and again and again. What has failed to end is tried once more. */
  async survey(): Promise<void> {
    try {
      for (const entry of await this.ledger.readAll())
        if (isDue(entry)) this.#inBackground(entry.id, this.settle(entry.id));
    } finally {
      if (!this.#isClosed)
        this.#cancelSurvey = after(SURVEY_MS, () => this.#inBackground('the sandboxes', this.survey()));
    }
  }

  tenantOf(entry: Entry): Tenant {
    const tenant = this.#tenants.get(entry.id) ?? new Tenant(entry, this.keys, this.templates);
    this.#tenants.set(entry.id, tenant);
    return tenant;
  }

  settle(id: string): Promise<void> {
    const settling = this.#settling.get(id) ?? this.#options.settle(this, id).finally(() => this.#settling.delete(id));
    this.#settling.set(id, settling);
    return settling;
  }

  /** Deletes the key of an entry that is ending, and then the entry. */
  async erase(id: string): Promise<void> {
    const stragglers = this.#tenants.get(id)?.whenIdle();
    this.#tenants.delete(id);
    await this.supervisor.attach(keyOf(id)).destroy();
    await this.ledger.change(id, (entry) => (entry?.state === 'ending' ? undefined : entry));
    if (stragglers) this.#eraseAgain(id, stragglers);
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelSurvey();
    for (const cancel of this.#timers.values()) cancel();
    for (const tenant of this.#tenants.values()) tenant.interrupt(stopping());
  }

  #follow(id: string, entry: Entry | undefined): void {
    const isNew = !this.#timers.has(id);
    this.#timers.get(id)?.();
    this.#timers.delete(id);
    if (this.#isClosed) return;
    const tenant = this.#tenants.get(id);
    if (!entry) {
      this.#tenants.delete(id);
      tenant?.follow({ ...tenant.entry, state: 'ending' });
      if (tenant) this.#eraseAgain(id, tenant.whenIdle());
      return;
    }
    this.#timers.set(
      id,
      after(dueAt(entry) - Date.now() + 1, () => this.#inBackground(id, this.settle(id))),
    );
    const [wasRunning, hasOtherNetwork] = [tenant?.entry.state === 'running', tenant?.follow(entry)];
    if (entry.state === 'paused' && wasRunning) this.#inBackground(id, this.supervisor.attach(keyOf(id)).release());
    if (entry.state === 'running' && !isDue(entry) && (isNew || hasOtherNetwork))
      this.#inBackground(id, this.#carry(entry));
  }

  /** Under rules, a sandbox has a network only while a server holds it, and each holder applies the rules that it has seen. */
  async #carry(entry: Entry): Promise<void> {
    const tenant = this.tenantOf(entry);
    if (tenant.networkKind !== 'rules') return;
    // A container with another kind of network is about to be replaced by whoever made the change.
    const unlessOutgoing = (error: unknown): unknown => hasCode(error, 'SPEC_CONFLICT') || Promise.reject(error);
    await tenant.box.prewarm().catch(unlessOutgoing).finally(tenant.enter());
  }

  /** A request that was under way at the kill, here or at another server, may have made the container anew. */
  #eraseAgain(id: string, stragglers: Promise<void> | undefined): void {
    const eraseIfGone = async (entry: Entry | undefined): Promise<Entry | undefined> => {
      if (!entry) await this.supervisor.attach(keyOf(id)).destroy();
      return entry;
    };
    this.#inBackground(
      id,
      Promise.resolve(stragglers).then(() => this.ledger.change(id, eraseIfGone)),
    );
  }

  #inBackground(what: string, work: Promise<unknown>): void {
    work.catch(
      (error) => this.#isClosed || this.#options.warn(`The server could not see to ${what}. ${messageOf(error)}`),
    );
  }
}
