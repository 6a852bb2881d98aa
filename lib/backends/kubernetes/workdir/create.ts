// A cluster does not say what an image's WORKDIR is. Only a running pod can, and a running pod can't gain a mount.
import QuickLRU from 'quick-lru';
import type { Container, CreateRequest } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { Capture } from '../../../link/capture.js';
import { LABEL } from '../../../policy/identity.js';
import { dataFolders } from '../../../policy/layout.js';
import { workdirFolder } from '../../../policy/workdir.js';
import { unlessAborted } from '../../../util/abort.js';
import { within } from '../../../util/timing.js';
import type { Cluster } from '../cluster.js';
import type { Pod } from '../objects.js';
import { type ClusterContainer, POD, stateOf, statusOf } from '../pods.js';
import { remove } from '../remove.js';
import type { Walls } from '../walls/index.js';
import { noteWorkdir } from './notes.js';

const ASK_MS = 20_000;
const MOST_ASKS = 3;
const MOST_PODS = 3;
const MOST_IMAGES = 256;
const MOST_PRINTED_BYTES = 8192;

interface Known {
  imageId: string | undefined;
  /** Undefined if the image has none to keep. */
  workdir: string | undefined;
}

const hasEnded = (pod: Pod): boolean => stateOf(pod) !== 'running';

/** Creates a pod with the `WORKDIR` that its image had last, and again if the pod shows another. */
export class WorkdirKeeper {
  readonly #cluster: Cluster;
  readonly #walls: Walls;
  readonly #images = new QuickLRU<string, Known>({ maxSize: MOST_IMAGES });

  constructor(cluster: Cluster, walls: Walls) {
    this.#cluster = cluster;
    this.#walls = walls;
  }

  async create(request: CreateRequest, signal: AbortSignal): Promise<Container | 'conflict'> {
    const { image } = request.spec;
    if (!request.data) return this.#walls.create(request, signal);
    for (let count = 1; count <= MOST_PODS; count++) {
      const { workdir } = this.#images.get(image) ?? {};
      const labels = { ...request.labels, ...(workdir && { [LABEL.workdir]: workdir }) };
      if (workdir) await noteWorkdir(this.#cluster, request.data.source, workdir, signal);
      const made = await this.#walls.create({ ...request, labels }, signal);
      if (made === 'conflict') return made;
      try {
        const known = await this.#learn(made, image, signal);
        if (!known || known.workdir === workdir) return made;
      } catch (error) {
        // What can't be undone now is on the books, for the reaper.
        await remove(this.#cluster, [made], true, signal).catch(() => {});
        throw error;
      }
      const [failure] = (await remove(this.#cluster, [made], true, signal)).values();
      if (failure) throw new SandboxError('CREATE_FAILED', `The image's first pod could not be replaced: ${failure}.`);
    }
    throw new SandboxError('CREATE_FAILED', `Each pod of ${image} had another WORKDIR. Name the image by its digest.`);
  }

  /** Undefined if the pod has ended, which the supervisor deals with. */
  async #learn(made: ClusterContainer, image: string, signal: AbortSignal): Promise<Known | undefined> {
    const pod = made[POD];
    const imageId = pod && statusOf(pod)?.imageID;
    const known = this.#images.get(image);
    if (imageId && known?.imageId === imageId) return known;
    let complaint = '';
    for (let count = 1; count <= MOST_ASKS; count++) {
      const printed = await this.#ask(made, signal);
      const [, directory] = /^workdir=(\/.*)\n$/s.exec(printed.stdout) ?? [];
      if (directory) {
        const learnt = { imageId, workdir: workdirFolder(directory, dataFolders([]))?.target };
        this.#images.set(image, learnt);
        return learnt;
      }
      // The kubelet refuses an exec in a container that has ended seconds before the pod's status says so.
      const later = pod && (await this.#cluster.api.watch('pods', pod, hasEnded, signal));
      if (!later || hasEnded(later)) return undefined;
      complaint = printed.stderr.trim().slice(0, 500);
    }
    throw new SandboxError(
      'ENGINE_UNAVAILABLE',
      `The sandbox's pod ran no command: ${complaint || 'it did not answer'}. \`sandkeeper doctor\` checks the permission for pods/exec.`,
    );
  }

  async #ask({ name }: Container, signal: AbortSignal): Promise<Record<'stdout' | 'stderr', string>> {
    const stream = await this.#cluster.client.exec(name, 'printf workdir=; pwd -P');
    const [stdout, stderr] = [new Capture(MOST_PRINTED_BYTES), new Capture(MOST_PRINTED_BYTES)];
    stream.stdout.on('data', (chunk: Buffer) => stdout.push(chunk));
    stream.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    stream.stdin.end();
    await unlessAborted(within(ASK_MS, stream.closed), signal).finally(() => stream.kill());
    return { stdout: stdout.finish(), stderr: stderr.finish() };
  }
}
