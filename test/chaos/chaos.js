// Ends hosts at random moments while the engine misbehaves, and records what happens. The judge draws the conclusions.
import { setTimeout as sleep } from 'node:timers/promises';
import { live } from './life.js';
import { BRIEF_SECONDS, ON_THE_AGENT, PROFILES, ZERO_RETENTION } from './plan.js';
import { scriptOf, tourOf, upsetsOf } from './script.js';

/** A container that no holder has reached waits a minute for one. */
const SETTLE_MS = 150_000;
const BY_HAND = ['rm', 'kill', 'pause', ...ON_THE_AGENT];
const DURATIONS_MS = [500, 1000, 2000, 2000, 6000];

const choose = (items, share) => items[Math.floor(share * items.length)];

/** What `find` still finds once that has had time to clear. */
async function eventually(find, settleMs) {
  const deadline = performance.now() + settleMs;
  for (;;) {
    const found = await find().catch((error) => [String(error)]);
    if (found.length === 0 || performance.now() > deadline) return found;
    await sleep(500);
  }
}

export class Chaos {
  #hosts = 0;
  #doomed = 0;
  #killed = 0;
  #isOver = false;
  #restarting;
  #breakdown;
  #pausedByHand = new Set();

  /** `settings` are `{ kills, seed, broken, signal, onKill }`. */
  constructor(stage, history, settings) {
    Object.assign(this, { stage, history, settings });
  }

  async run() {
    const { stage, history, settings } = this;
    await stage.placeBystanders();
    const watching = this.#watch();
    await live(stage, history, tourOf(settings.seed, stage.lacking));
    const lanes = Promise.all(Array.from({ length: stage.lanes }, () => this.#lane())).finally(() => {
      this.#isOver = true;
    });
    await Promise.all([lanes, this.#upset(), watching]);
    if (this.#breakdown) throw new Error(`The run itself broke down: ${this.#breakdown}`);
    await this.#takeStock();
  }

  async #lane() {
    const { stage, history, settings } = this;
    while (this.#doomed < settings.kills && !settings.signal.aborted && !this.#breakdown) {
      const script = scriptOf(settings.seed, this.#hosts++, stage.lacking);
      const isKilled = script.ending === 'SIGKILL';
      if (isKilled) this.#doomed++;
      // A host that never reaches the engine would be a kill wasted.
      await this.#restarting;
      await live(stage, history, script);
      if (isKilled) settings.onKill(++this.#killed);
    }
  }

  async #upset() {
    const { stage, settings } = this;
    const kinds = new Set(stage.upsets).size;
    const gap = Math.min(settings.kills / (kinds + 2), 10);
    let turn = 0;
    for (const upset of upsetsOf(settings.seed, stage.upsets)) {
      turn++;
      while (this.#killed < turn * gap && !this.#isOver) await sleep(100);
      if (this.#breakdown) return;
      if (this.#isOver && (turn > kinds || settings.kills < kinds)) return;
      await (BY_HAND.includes(upset.name) ? this.#meddle(upset) : this.#disturb(upset));
    }
  }

  async #disturb({ name, share }) {
    const done = this.history.fault({ name }, () => this.stage[name](choose(DURATIONS_MS, share)));
    if (name === 'restart') this.#restarting = done;
    this.#breakdown ??= await done;
  }

  async #meddle({ name, share }) {
    const running = (await this.stage.ours().catch(() => [])).filter(({ state }) => state === 'running');
    const victim = choose(running, share);
    if (!victim) return;
    if (name === 'pause') this.#pausedByHand.add(victim.id);
    await this.history.fault({ name, victim }, () =>
      ON_THE_AGENT.includes(name)
        ? this.stage[name](victim, choose(DURATIONS_MS, share))
        : this.stage.byHand(name, victim),
    );
  }

  async #look() {
    const { stage, history } = this;
    history.add('processes', stage.lookAtProcesses());
    await history.look('listing', async () => ({ containers: await stage.ours() }));
  }

  async #watch() {
    // A look fails while the engine restarts.
    while (!this.#isOver) await Promise.all([this.#look().catch(() => {}), sleep(1000)]);
  }

  /** With every host dead, a container ends or sleeps by itself, unless a process or a transfer is left in it. */
  async #stillAwake() {
    return (await this.stage.ours())
      .filter(({ id, state }) => ['running', 'paused'].includes(state) && !this.#pausedByHand.has(id))
      .map(({ id, key, state }) => `a dead host's container is still ${state}: ${key} ${id}`);
  }

  async #inEachProfile(task, options) {
    const faults = await Promise.all(
      Object.keys(PROFILES).map((profile) => this.stage.takeCare(task, profile, options)),
    );
    return faults.flat();
  }

  async #takeStock() {
    const { stage, history, settings } = this;
    // What a broken guard leaves never clears.
    const settleMs = settings.broken.length > 0 ? 0 : SETTLE_MS;
    history.add('left', { found: await eventually(() => this.#stillAwake(), settleMs) });
    history.add('unusable', { found: await this.#inEachProfile('useAll') });
    history.add('unusable', { found: await stage.takeCare('apply', 'keeping') });
    history.add('project', stage.lookAtProject());
    await sleep(BRIEF_SECONDS * 1000);
    history.add('served', { held: await stage.takeCare('takeServed', 'keeping') });
    await this.#look();
    await history.look('disk', () => stage.lookAtDisk());
    const sweep = async () => [
      ...(await this.#inEachProfile('sweep', { retention: ZERO_RETENTION })),
      ...(await stage.leftovers()),
    ];
    history.add('left', { found: await eventually(sweep, stage.removesLater ? settleMs : 0) });
    history.add('left', { found: await eventually(async () => stage.leftProcesses(), settleMs) });
    history.add('afterwards', { missing: await stage.missingBystanders(), ...stage.lookAtHostFiles() });
  }
}
