import type { Backend } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Emit, EventBody } from '../../contract/events.js';
import type { Spec } from '../../contract/spec.js';
import { Attempt } from '../../link/files/failures.js';
import { formatDuration } from '../../util/durations.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { withDeadline } from '../../util/timing.js';
import { loadProjects } from './projects.js';

/** One pull or build for each image, however many sandboxes wait. It is cancelled when the last of them stops waiting. */
export class Pulls {
  readonly #backend: Backend;
  readonly #emit: Emit;
  readonly #buildNotes: string;
  readonly #running = new SharedCalls<void, string>();
  readonly #waiting = new Set<{ key: string; image: string }>();

  constructor(backend: Backend, emit: Emit, buildNotes: string) {
    this.#backend = backend;
    this.#emit = emit;
    this.#buildNotes = buildNotes;
  }

  async wait(key: string, spec: Spec, endPull: AbortSignal): Promise<void> {
    const { image, pullTimeoutMs, build } = spec;
    endPull.throwIfAborted();
    const limit = formatDuration(pullTimeoutMs);
    const tooSlow = (): Error =>
      new SandboxError(
        'IMAGE_UNAVAILABLE',
        build
          ? `Building the image took over ${limit}. Check its Dockerfile, or raise pullTimeoutMs.`
          : `Pulling ${image} took over ${limit}. Check the registry, pull the image beforehand, or raise pullTimeoutMs.`,
      );
    const waiter = { key, image };
    const get = (signal: AbortSignal): Promise<void> =>
      build ? this.#build({ ...spec, build }, signal) : this.#pull(image, signal);
    this.#waiting.add(waiter);
    if (!build) this.#emit({ type: 'pull', key, image, phase: 'start', reason: `pulling ${image}` });
    try {
      await withDeadline(pullTimeoutMs, tooSlow, endPull, (signal) => this.#running.join(signal, get, image));
      if (!build) this.#emit({ type: 'pull', key, image, phase: 'done', reason: `pulled ${image}` });
    } finally {
      this.#waiting.delete(waiter);
    }
  }

  /** Whether a built image is from an older Dockerfile. Without an id, it is the one that has the spec's name. */
  async isOutdated({ build, ...spec }: Spec, id: string | undefined, signal: AbortSignal): Promise<boolean> {
    const found = build && (id ?? (await this.#backend.builder?.idOf(spec.image, signal)));
    if (!build || !found) return false;
    return (await loadProjects()).isOutdated({ spec: { ...spec, build }, notes: this.#buildNotes }, found);
  }

  #tellEach(image: string, event: (key: string) => EventBody): void {
    const keys = new Set([...this.#waiting].flatMap((waiter) => (waiter.image === image ? waiter.key : [])));
    for (const key of keys) this.#emit(event(key));
  }

  async #pull(image: string, signal: AbortSignal): Promise<void> {
    const onProgress = (reason: string): void =>
      this.#tellEach(image, (key) => ({ type: 'pull', key, image, phase: 'progress', reason }));
    await this.#backend.pull?.(image, onProgress, signal);
  }

  async #build(spec: Spec & Required<Pick<Spec, 'build'>>, signal: AbortSignal): Promise<void> {
    const [{ image }, { builder }] = [spec, this.#backend];
    if (!builder) return;
    const tell = (phase: 'start' | 'progress' | 'done', reason: string): void =>
      this.#tellEach(image, (key) => ({ type: 'build', key, image, phase, reason }));
    const warn = (reason: string): void => this.#tellEach(image, (key) => ({ type: 'warning', key, reason }));
    const { buildImage } = await loadProjects();
    await buildImage({ spec, builder, notes: this.#buildNotes, tell, warn }, signal).catch((error) => {
      throw new Attempt('build the image').onHost(error);
    });
  }
}
