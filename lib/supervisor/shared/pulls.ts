import type { Backend } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Emit } from '../../contract/events.js';
import type { Spec } from '../../contract/spec.js';
import { unlessAborted } from '../../util/abort.js';
import { formatDuration } from '../../util/durations.js';
import { withDeadline } from '../../util/timing.js';

interface Pull {
  done: Promise<void>;
  controller: AbortController;
  waitingKeys: Set<string>;
}

/** One pull for each image, however many sandboxes wait. It is cancelled when the last of them stops waiting. */
export class Pulls {
  readonly #backend: Backend;
  readonly #emit: Emit;
  readonly #running = new Map<string, Pull>();

  constructor(backend: Backend, emit: Emit) {
    this.#backend = backend;
    this.#emit = emit;
  }

  async wait(key: string, { image, pullTimeoutMs }: Spec, endPull: AbortSignal): Promise<void> {
    endPull.throwIfAborted();
    const pull = this.#running.get(image) ?? this.#start(image);
    const tooSlow = (): Error =>
      new SandboxError(
        'IMAGE_UNAVAILABLE',
        `Pulling ${image} took over ${formatDuration(pullTimeoutMs)}. Check the registry, pull the image beforehand, or raise pullTimeoutMs.`,
      );
    pull.waitingKeys.add(key);
    this.#emit({ type: 'pull', key, image, phase: 'start', reason: `pulling ${image}` });
    try {
      await withDeadline(pullTimeoutMs, tooSlow, endPull, (signal) => unlessAborted(pull.done, signal));
      this.#emit({ type: 'pull', key, image, phase: 'done', reason: `pulled ${image}` });
    } finally {
      pull.waitingKeys.delete(key);
      if (pull.waitingKeys.size === 0) {
        pull.controller.abort();
        if (this.#running.get(image) === pull) this.#running.delete(image);
      }
    }
  }

  #start(image: string): Pull {
    const controller = new AbortController();
    const waitingKeys = new Set<string>();
    const onProgress = (reason: string): void => {
      for (const key of waitingKeys) this.#emit({ type: 'pull', key, image, phase: 'progress', reason });
    };
    const done = this.#backend.pull?.(image, onProgress, controller.signal) ?? Promise.resolve();
    done.catch(() => {});
    const pull = { done, controller, waitingKeys };
    this.#running.set(image, pull);
    return pull;
  }
}
