// The private cluster that with-cluster.js has started, which hosts reach through a proxy that can fail.
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { kubernetes } from '../../../dist/index.js';
import { setFrozen, stockVolumes } from '../../../fixtures/engines/cluster.js';
import { cluster } from '../../backends/kubernetes/current-cluster.js';
import { Front } from '../../backends/kubernetes/front.js';
import { PROFILES, SECRET } from '../plan.js';
import { seeded } from '../script.js';
import { pathsIn, runsIn, writesInData } from './machine.js';
import { run, Stage } from './stage.js';

const REFUSAL = JSON.stringify({ kind: 'Status', status: 'Failure', message: 'etcdserver: leader changed' });
const KINDS = 'pods,pvc,secrets,networkpolicies,leases';

const scopeOf = (profile) => kubernetes().createStore({ profile }).identity().scope;

export class ClusterStage extends Stage {
  /** Hosts mostly wait here: for a pod, and for a dead host's lock. */
  lanes = 8;
  lacking = ['fetch', 'knock'];
  upsets = ['rm', 'kill agent', 'errors', 'stop agent', 'freeze', 'restart'];
  /** A dead host's Lease must run out, and a claim goes only after its pod, so it takes several sweeps. */
  removesLater = true;
  #failingShare = 0;

  constructor(kills) {
    if (!cluster.private) throw new Error('The chaos run needs a private cluster: it reads its disk and suspends it.');
    super(mkdtempSync(join(cluster.dir, 'chaos-')));
    if (kills > 0) stockVolumes(cluster, kills);
  }

  async open(broken, seed) {
    await super.open(broken);
    const random = seeded(`${seed}/errors`);
    this.front = await Front.start({ intercept: (request, actions) => this.#intercept(request, actions, random) });
    const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
    config.clusters[0].cluster = this.front.entry;
    const kubeconfig = join(this.dir, 'kubeconfig');
    writeFileSync(kubeconfig, JSON.stringify(config));
    this.backend = { name: 'kubernetes', options: { kubeconfig, leaseMs: 6000, reconnectMs: 2000 } };
    this.snapshotDir = join(this.stateDir, 'snapshots');
    this.sandbox = { image: cluster.images.ash, network: true, pids: 0 };
    // A pod has no folder of the host's, but this cluster never wipes a volume.
    this.places.ledger = '/workspace/ledger';
  }

  close() {
    this.front?.close();
    setFrozen(cluster, false);
  }

  /** Some requests are refused, and some are carried out and lose their answer. */
  #intercept(request, { pass, answer }, random) {
    if (random() >= this.#failingShare) return pass();
    if (random() < 0.6 || this.#failingShare === 1) return answer(random.pick([429, 500, 503]), REFUSAL);
    request.socket.cork();
    pass();
    setTimeout(() => request.socket.destroy(), 200);
  }

  async #admin(...args) {
    const flags = [...cluster.adminFlags, `--namespace=${cluster.namespace}`];
    return (await run(cluster.binary, [...flags, ...args], { maxBuffer: 2 ** 30 })).stdout;
  }

  async #get(kinds, ...requirements) {
    return JSON.parse(await this.#admin('get', kinds, `--selector=${requirements}`, '--output=json')).items;
  }

  async containers() {
    return (await this.#get('pods', 'sandkeeper.managed')).map((pod) => {
      const { uid, name, labels } = pod.metadata;
      const label = (part) => [part, labels[`sandkeeper.${part}`]];
      const known = Object.fromEntries(['profile', 'key', 'lifetime', 'creation'].map(label));
      const isExposing = JSON.stringify(pod).includes(SECRET);
      return { id: uid, name, state: pod.status.phase.toLowerCase(), ...known, ...(isExposing && { isExposing }) };
    });
  }

  async freeze(durationMs) {
    setFrozen(cluster, true);
    await sleep(durationMs);
    setFrozen(cluster, false);
  }

  async errors(durationMs, share = 0.5) {
    this.#failingShare = share;
    await sleep(durationMs);
    this.#failingShare = 0;
  }

  /** As a restart looks from behind a load balancer. */
  async restart() {
    this.front.dropConnections();
    await this.errors(1500, 1);
  }

  byHand(_verb, { name }) {
    return this.#admin('delete', 'pod', name, '--grace-period=1');
  }

  async #ofProfile(profile, kinds) {
    return this.#get(kinds, `sandkeeper.scope=${scopeOf(profile)}`, 'sandkeeper.role!=sweep');
  }

  #writesIn({ metadata, spec }) {
    const folder = join(cluster.dir, 'volumes', spec.volumeName?.replace('folder-', '') ?? 'unbound');
    return writesInData(folder, JSON.parse(metadata.annotations['sandkeeper.album'] ?? 'null'));
  }

  async placeBystanders() {
    const faults = await this.takeCare('useOne', 'neighbour');
    if (faults.length > 0) throw new Error(faults.join('\n'));
    const objects = await this.#ofProfile('neighbour', 'pods,pvc');
    const uidsOf = (wanted) => objects.filter(({ kind }) => kind === wanted).map(({ metadata }) => metadata.uid);
    this.bystanders = { containers: uidsOf('Pod'), claims: uidsOf('PersistentVolumeClaim') };
  }

  async missingBystanders() {
    const present = (await this.#ofProfile('neighbour', 'pods,pvc')).map(({ metadata }) => metadata.uid);
    return Object.values(this.bystanders)
      .flat()
      .filter((uid) => !present.includes(uid));
  }

  async lookAtDisk() {
    const objects = await this.#ofProfile('keeping', 'pvc,leases');
    const folders = objects
      .filter(({ kind, metadata }) => kind === 'PersistentVolumeClaim' && !metadata.deletionTimestamp)
      .map((claim) => {
        const { 'sandkeeper.role': kind, 'sandkeeper.id': keyId } = claim.metadata.labels;
        return { kind, keyId, ...this.#writesIn(claim) };
      });
    const ledgers = pathsIn(join(cluster.dir, 'volumes')).map((path) => join(path, 'workspace', 'ledger'));
    const exposed = objects.filter((object) => JSON.stringify(object).includes(SECRET));
    return { folders, runs: runsIn(...ledgers), exposed: exposed.map(({ metadata }) => metadata.name) };
  }

  async leftovers() {
    const objects = await Promise.all(Object.keys(PROFILES).map((profile) => this.#ofProfile(profile, KINDS)));
    return objects.flat().map(({ kind, metadata }) => `a ${kind} is left: ${metadata.name}`);
  }
}
