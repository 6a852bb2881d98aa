// A pod that is not to be open starts with an init container, which ends only once a wall is seen to hold.
import { randomBytes } from 'node:crypto';
import type { Container, CreateRequest } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { lazyImport } from '../../../host/lazy-import.js';
import type { Cluster, Creating } from '../cluster.js';
import { create } from '../create.js';
import { podManifest, WALL, WALL_ID } from '../manifests.js';
import type { Pod } from '../objects.js';
import { awaitStart, quoted } from '../startup.js';
import { refusalOfFence } from './admission.js';
import { InitContainer, NoWall } from './init-container.js';
import { type Way, withWalls } from './manifest.js';

const loadFence = lazyImport('ipaddr.js', () => import('./fence.js'));
const loadPolicy = lazyImport('ipaddr.js', () => import('./policy.js'));

export class Walls {
  readonly #cluster: Cluster;
  readonly #creating: Creating;
  /** It is tried first, and checked all the same. */
  #lastWay: Way | undefined;

  constructor(cluster: Cluster, creating: Creating) {
    this.#cluster = cluster;
    this.#creating = creating;
  }

  async create(request: CreateRequest, signal: AbortSignal): Promise<Container | 'conflict'> {
    if (request.spec.network === true) return create(this.#cluster, this.#creating, request, signal);
    const problems = { policy: '', fence: '' };
    const ways: Way[] = this.#lastWay === 'fence' ? ['fence', 'policy'] : ['policy', 'fence'];
    for (const way of ways) {
      const labels = { ...request.labels, [WALL]: way, [WALL_ID]: randomBytes(8).toString('hex') };
      try {
        return await this.#createWith(way, { ...request, labels }, signal);
      } catch (error) {
        if (!(error instanceof NoWall)) throw error;
        problems[way] = quoted(error, request);
      }
    }
    throw new SandboxError(
      'UNSUPPORTED',
      `The cluster can't limit this sandbox's network. No NetworkPolicy is seen to hold: ${problems.policy}. No init container can raise a fence: ${problems.fence}. Use a network plugin that enforces NetworkPolicy, or permit NET_ADMIN in the namespace, or set network to true for a sandbox with no walls.`,
    );
  }

  async #createWith(way: Way, request: CreateRequest, signal: AbortSignal): Promise<Container | 'conflict'> {
    const cluster = this.#cluster;
    if (way === 'fence') {
      const manifest = withWalls(podManifest(request, cluster.settings), request, way);
      const refusal = await refusalOfFence(cluster, manifest, signal);
      if (refusal) throw new NoWall(refusal);
    }
    return create(cluster, this.#creating, request, signal, {
      shape: (manifest) => withWalls(manifest, request, way),
      release: (pod, waiting) => this.#raise(way, pod, request, waiting),
    });
  }

  async #raise(way: Way, submitted: Pod, request: CreateRequest, signal: AbortSignal): Promise<Pod> {
    const cluster = this.#cluster;
    const pod = await awaitStart(cluster, submitted, request, signal, 'walls');
    await InitContainer.passAfter(cluster, request, signal, async (init) => {
      const site = { cluster, pod, request, init, survey: await init.survey(), signal };
      if (way === 'fence') await (await loadFence()).raiseFence(site);
      else await (await loadPolicy()).raisePolicy(site, this.#lastWay === 'policy');
    });
    this.#lastWay = way;
    return pod;
  }
}
