import PQueue from 'p-queue';

/**
 * Frameworks run the tool calls of one message side by side. File calls take their turns, so that each sees those before
 * it. A command waits for them too, but holds up nothing: it may be waiting for a file itself.
 */
export class Order {
  readonly #queue = new PQueue({ concurrency: 1 });

  inTurn<T>(task: () => Promise<T>): Promise<T> {
    return this.#queue.add(task);
  }

  afterFileCalls(): Promise<void> {
    return this.#queue.add(() => {});
  }
}
