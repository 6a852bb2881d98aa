import type { Backend } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Emit } from '../../contract/events.js';
import type { Spec } from '../../contract/spec.js';
import { formatDuration } from '../../util/durations.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { withDeadline } from '../../util/timing.js';

/** One pull for each image, however many sandboxes wait. It is cancelled when the last of them stops waiting. */
export class Pulls {
  readonly #backend: Backend;
  readonly #emit: Emit;
  readonly #running = new SharedCalls<void, string>();
  readonly #waiting = new Set<{ key: string; image: string }>();

  constructor(backend: Backend, emit: Emit) {
    this.#backend = backend;
    this.#emit = emit;
  }

  async wait(key: string, { image, pullTimeoutMs }: Spec, endPull: AbortSignal): Promise<void> {
    endPull.throwIfAborted();
    const tooSlow = (): Error =>
      new SandboxError(
        'IMAGE_UNAVAILABLE',
        `Pulling ${image} took over ${formatDuration(pullTimeoutMs)}. Check the registry, pull the image beforehand, or raise pullTimeoutMs.`,
      );
    const waiter = { key, image };
    const pull = (signal: AbortSignal): Promise<void> => this.#pull(image, signal);
    this.#waiting.add(waiter);
    this.#emit({ type: 'pull', key, image, phase: 'start', reason: `pulling ${image}` });
    try {
      await withDeadline(pullTimeoutMs, tooSlow, endPull, (signal) => this.#running.join(signal, pull, image));
      this.#emit({ type: 'pull', key, image, phase: 'done', reason: `pulled ${image}` });
    } finally {
      this.#waiting.delete(waiter);
    }
  }

  async #pull(image: string, signal: AbortSignal): Promise<void> {
    const onProgress = (reason: string): void => {
      const keys = new Set([...this.#waiting].flatMap((waiter) => (waiter.image === image ? waiter.key : [])));
      for (const key of keys) this.#emit({ type: 'pull', key, image, phase: 'progress', reason });
    };
    await this.#backend.pull?.(image, onProgress, signal);
  }
}
