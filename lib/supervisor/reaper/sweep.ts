import type { Container } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import type { ReapAction, ReapReport } from '../../contract/results.js';
import type { Entry, KeyRecord, TrashItem, Unlock } from '../../contract/store.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { inEachFormat, isUp, LABEL, lifetimeOf } from '../../policy/identity.js';
import {
  dueSteps,
  isDue,
  isFromNewerVersion,
  type ObservedContainer,
  recordOf,
  type Step,
  trashStep,
} from '../../policy/retention.js';
import { randomBackoff } from '../../util/backoff.js';
import { eachAtOnce } from '../../util/read-ahead.js';
import { pause } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import { retentionFor, trashMsFor } from '../shared/retention.js';
import { deleteTrashItem, freeUnused } from '../storage/empty-trash.js';
import { clearLeftovers, convertIdle } from '../storage/upkeep.js';
import { type ObservedKey, observeKeys } from './observe.js';
import { pack } from './pack.js';
import { sweepSpares } from './spares.js';
import { warnOfUnknownRetention } from './unknown-retention.js';

/** Keys that are locked, and whose containers are removed, at one go. */
const BATCH = 100;
/** Two sweeps that reach for one lock together both back off, and the key would wait for the next. */
const LOCK_TRIES = 4;
const PACKED_AT_ONCE = 4;
const lockDelay = randomBackoff(50, 150);

interface Task {
  key: string;
  id: string;
  record: KeyRecord | undefined;
  steps: Step[];
  hasPersistentContainer: boolean;
  unlock?: Unlock | undefined;
  /** As it is under the lock, for a key that may be packed. */
  entry?: Entry;
}

const isOwned = (container: Container): boolean => lifetimeOf(container) !== 'persistent';

/** The removal at `removeMs`, unless the key's files, or the key itself, are due as well. */
const packingIn = (steps: readonly Step[]): Step | undefined =>
  steps.some(({ action }) => ['trash-data', 'delete-empty-data', 'forget'].includes(action))
    ? undefined
    : steps.find(({ mayPack }) => mayPack);

/** One pass of the reaper. It throws only if it can't see what exists; it is safe beside another. */
export class Sweep {
  readonly #context: Context;
  readonly #report: ReapReport = { actions: [], errors: [] };
  readonly #image: string;
  readonly #deletedMarks: TrashItem['mark'][] = [];
  #hasLeftContainers = false;
  /** By key id. */
  #records = new Map<string, KeyRecord | undefined>();

  constructor(context: Context) {
    this.#context = context;
    this.#image = context.settings.sandbox.image ?? DEFAULT_SPEC.image;
  }

  async run(dryRun: boolean): Promise<ReapReport> {
    const { store, signal } = this.#context;
    const observations = await observeKeys(this.#context);
    await this.#removeUnfinishedCopies(observations, dryRun);
    for (const { key } of observations.filter(isFromNewerVersion)) {
      this.#report.errors.push({ key, reason: 'It was stored by a newer sandkeeper, and is left untouched.' });
    }
    this.#records = new Map(observations.map(({ entry }) => [entry.id, recordOf(entry)]));
    await this.#observeTrash(observations);
    warnOfUnknownRetention(this.#context, observations);
    const due = observations.filter((observation) => this.#stepsOf(observation).length > 0);
    if (dryRun) this.#notePlans(due);
    else await this.#carryOutAll(due);

    await this.#attempt('', () => this.#removeLeftovers(observations, dryRun));
    await this.#attempt('', () => this.#emptyTrash(dryRun));
    if (!dryRun) await this.#tendSnapshots(observations);
    // A dead owner's trace is what marks its containers, so it stays until they are all gone.
    if (!dryRun && !this.#hasLeftContainers) await this.#attempt('', () => store.tidy(signal));
    return this.#report;
  }

  #stepsOf(observation: ObservedKey): Step[] {
    return dueSteps(observation, retentionFor(this.#context, recordOf(observation.entry)), Date.now());
  }

  #trashStepOf(item: TrashItem): Step | undefined {
    return trashStep(item, { trashMs: trashMsFor(this.#context, item, this.#records.get(item.id)) });
  }

  /** Trash keeps its key's record, so it is looked at only if a record is about to go. */
  async #observeTrash(observations: readonly ObservedKey[]): Promise<void> {
    const { store, signal } = this.#context;
    const fading = observations.filter((it) => this.#stepsOf(it).some(({ action }) => action === 'forget'));
    if (fading.length === 0) return;
    // A failure is reported when the trash's own turn comes.
    const items = await store.listTrash(signal).catch(() => undefined);
    const staying = new Set(items?.filter((item) => !isDue(this.#trashStepOf(item))).map(({ id }) => id));
    for (const observation of fading) observation.keepsTrash = !items || staying.has(observation.entry.id);
  }

  #notePlans(due: readonly ObservedKey[]): void {
    for (const observation of due) for (const step of this.#stepsOf(observation)) this.#note(observation.key, step);
    for (const observation of due) {
      if (!this.#stepsOf(observation).some(({ action }) => action === 'trash-data')) continue;
      const onArrival = trashStep({ ageMs: 0 }, retentionFor(this.#context, recordOf(observation.entry)));
      if (onArrival && isDue(onArrival)) this.#note(observation.key, onArrival);
    }
  }

  /** Packing takes long, so each such key is locked by itself, and after the rest. */
  async #carryOutAll(due: readonly ObservedKey[]): Promise<void> {
    const isSlow = (observation: ObservedKey): boolean => packingIn(this.#stepsOf(observation)) !== undefined;
    const [quick, slow] = [due.filter((it) => !isSlow(it)), due.filter(isSlow)];
    for (let start = 0; start < quick.length; start += BATCH) await this.#carryOut(quick.slice(start, start + BATCH));
    const carryOut = (observation: ObservedKey) => this.#carryOut([observation]);
    await eachAtOnce(slow, PACKED_AT_ONCE, carryOut);
  }

  /** A key that is packed, or fails to be, has no step left but for its dead owners' containers. */
  async #pack(task: Task): Promise<void> {
    const { key, entry, steps } = task;
    const { container, reason = '' } = packingIn(steps) ?? {};
    if (!container || !entry) return;
    task.steps = steps.filter((step) => step.container && isOwned(step.container));
    if (await pack(this.#context, { key, entry, container, reason }))
      this.#note(key, { action: 'remove-container', reason });
    else task.steps = steps;
  }

  async #carryOut(batch: readonly ObservedKey[]): Promise<void> {
    const tasks = await Promise.all(batch.map((observation) => this.#checkAgain(observation)));
    try {
      for (const task of tasks) await this.#attempt(task.key, () => this.#pack(task));
      const containers = tasks.flatMap(({ steps }) => steps.flatMap(({ container }) => container ?? []));
      const left = await this.#remove(containers);
      this.#hasLeftContainers ||= containers.some((container) => left.has(container.id) && isOwned(container));
      await Promise.all(tasks.map((task) => this.#attempt(task.key, () => this.#finish(task, left))));
    } finally {
      await Promise.all(tasks.map(({ unlock }) => unlock?.().catch(() => {})));
    }
  }

  /** Locks the key and reads it again. If anyone has touched it since it was observed, only a dead owner's containers go. */
  async #checkAgain(observation: ObservedKey): Promise<Task> {
    const { store, signal } = this.#context;
    const { key, entry } = observation;
    const task: Task = {
      key,
      id: entry.id,
      record: recordOf(entry),
      steps: this.#stepsOf(observation).filter(({ container }) => container && isOwned(container)),
      hasPersistentContainer: observation.containers.some(({ container }) => !isOwned(container)),
    };
    await this.#attempt(key, async () => {
      for (let tries = 0; !task.unlock && tries < LOCK_TRIES; tries++) {
        if (tries > 0) await pause(lockDelay(tries), signal);
        task.unlock = await store.tryLock(entry.id, signal);
      }
      const fresh = task.unlock && (await store.read(entry.id, signal));
      if (fresh?.revision !== entry.revision) return;
      task.steps = this.#stepsOf({ ...observation, entry: fresh });
      // A container that stays would go on using the key's folders.
      const goes = ({ container }: ObservedContainer) => task.steps.some((step) => step.container === container);
      if (observation.containers.every(goes)) task.entry = fresh;
    });
    return task;
  }

  /** Why each container that is still there stayed; undefined for one that was spared. */
  async #remove(containers: readonly Container[]): Promise<Map<string, string | undefined>> {
    const { containers: own, signal } = this.#context;
    const left = new Map<string, string | undefined>();
    // Unforced, the engine itself refuses a stopped container that someone has started since.
    const needsForce = (container: Container): boolean => isUp(container) || container.state === 'removing';
    for (const force of [false, true]) {
      const group = containers.filter((container) => needsForce(container) === force);
      try {
        const failures = await own.remove(group, force, signal);
        for (const { id, name } of group.filter((container) => failures.has(container.id))) {
          const now = force ? undefined : await own.find(name, signal);
          left.set(id, now && isUp(now) ? undefined : failures.get(id));
        }
      } catch (error) {
        for (const { id } of group) left.set(id, messageOf(error));
      }
    }
    return left;
  }

  async #finish(task: Task, left: ReadonlyMap<string, string | undefined>): Promise<void> {
    const { store, signal, emit } = this.#context;
    const { key, id, steps } = task;
    let containerStays = false;
    for (const step of steps) {
      const { action, container, reason } = step;
      if (container && left.has(container.id)) {
        containerStays = true;
        const failure = left.get(container.id);
        if (failure !== undefined)
          this.#report.errors.push({ key, reason: `Could not remove ${container.name}: ${failure}` });
        continue;
      }
      if (container) emit({ type: 'removed', key, container: container.name, reason });
      else if (containerStays) return;
      else if (action === 'forget') await store.forget(id, signal);
      else if (action === 'adopt')
        await store.write(
          id,
          { key, image: this.#image, expectsContainer: task.hasPersistentContainer, ...task.record, idleMs: 0 },
          signal,
        );
      else if (action === 'delete-empty-data' && !(await store.deleteEmptyData(id, signal))) return;
      else if (action === 'trash-data' && (await store.trashData(id, signal, { reason: 'retention' })))
        emit({ type: 'trashed', key, reason });
      this.#note(key, step);
    }
  }

  async #removeLeftovers(observations: readonly ObservedKey[], dryRun: boolean): Promise<void> {
    const { backend, containers, store, signal } = this.#context;
    const scoped = { [LABEL.scope]: store.identity().scope };
    if (!dryRun) await containers.doors?.sweep(() => backend.list(scoped, signal));
    for (const ours of inEachFormat(scoped)) {
      const spares = await sweepSpares(this.#context, ours, dryRun);
      for (const { id, what } of [...spares, ...((await backend.removeLeftovers?.(ours, dryRun, signal)) ?? [])]) {
        const key = observations.find(({ entry }) => entry.id === id)?.key ?? id;
        this.#note(key, { action: 'remove-leftover', reason: `${what} has outlived its container` });
      }
    }
  }

  async #removeUnfinishedCopies(observations: readonly ObservedKey[], dryRun: boolean): Promise<void> {
    for (const { key, entry } of observations.filter((observation) => !isFromNewerVersion(observation))) {
      await this.#attempt(key, async () => {
        if (await clearLeftovers(this.#context, key, entry, dryRun))
          this.#note(key, { action: 'remove-leftover', reason: 'a snapshot, rollback or fork was cut short' });
      });
    }
  }

  async #tendSnapshots(observations: readonly ObservedKey[]): Promise<void> {
    for (const { key, entry } of observations.filter((observation) => !isFromNewerVersion(observation)))
      await this.#attempt(key, () => convertIdle(this.#context, key, entry));
    const marks = [...observations.map(({ entry }) => entry.data?.mark), ...this.#deletedMarks];
    await this.#attempt('', () => freeUnused(this.#context, marks));
  }

  async #emptyTrash(dryRun: boolean): Promise<void> {
    const { store, signal } = this.#context;
    for (const item of await store.listTrash(signal)) {
      const step = this.#trashStepOf(item);
      if (!step || !isDue(step)) continue;
      const key = item.key ?? item.id;
      await this.#attempt(key, async () => {
        if (!dryRun) await deleteTrashItem(this.#context, item);
        this.#deletedMarks.push(item.mark);
        this.#note(key, step);
      });
    }
  }

  #note(key: string, { action, reason }: Omit<ReapAction, 'key'>): void {
    this.#report.actions.push({ key, action, reason });
  }

  async #attempt(key: string, task: () => Promise<void>): Promise<void> {
    try {
      await task();
    } catch (error) {
      this.#report.errors.push({ key, reason: messageOf(error) });
    }
  }
}
