/** The pause after the nth try, counted from 1: it grows from `firstMs` to `longestMs`. */
export function backoff(firstMs: number, longestMs: number, factor = 2): (tries: number) => number {
  return (tries) => Math.min(firstMs * factor ** (tries - 1), longestMs);
}

/** At random up to that, so that contenders who saw each other and both backed off don't meet again. */
export function randomBackoff(firstMs: number, longestMs: number): (tries: number) => number {
  const longest = backoff(firstMs, longestMs);
  return (tries) => Math.random() * longest(tries);
}
