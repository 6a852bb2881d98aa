/** Gives the results in order, with a few of the next under way. */
export async function* readAhead<T, R>(
  items: Iterable<T> | AsyncIterable<T>,
  count: number,
  task: (item: T) => Promise<R>,
): AsyncGenerator<R> {
  const running: Promise<R>[] = [];
  try {
    for await (const item of items) {
      const result = task(item);
      result.catch(() => {});
      if (running.push(result) >= count) yield await (running.shift() as Promise<R>);
    }
    for (let next = running.shift(); next; next = running.shift()) yield await next;
  } finally {
    await Promise.allSettled(running);
  }
}

/** For tasks whose results nobody needs. When it settles, none is under way. */
export async function eachAtOnce<T>(...args: Parameters<typeof readAhead<T, unknown>>): Promise<void> {
  for await (const _ of readAhead(...args));
}
