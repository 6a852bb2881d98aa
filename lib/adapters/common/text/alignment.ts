import { refusal } from './encoding.js';

/** The search's memory grows with the square of this. */
const MOST_CHANGED_LINES = 4000;

/** For each line of `after`, its index in `before`, or -1 if it is new. */
export function align(before: readonly string[], after: readonly string[]): Int32Array {
  const origins = new Int32Array(after.length).fill(-1);
  // What follows the last change is paired first, or an equal line within the change might be taken for it.
  let [x, y] = [before.length, after.length];
  while (x > 0 && y > 0 && before[x - 1] === after[y - 1]) origins[--y] = --x;
  pairCommonLines(before.slice(0, x), after.slice(0, y), origins);
  return origins;
}

/** Myers' shortest edit script. */
function pairCommonLines(before: readonly string[], after: readonly string[], origins: Int32Array): void {
  // rounds[d][i]: how far into `before` d edits can get, when i of them are deletions.
  const rounds: Int32Array[] = [];
  const stepTo = (edits: number, deletions: number): { from: number; x: number } => {
    const inserting = rounds[edits - 1]?.[deletions] ?? -1;
    const deleting = (rounds[edits - 1]?.[deletions - 1] ?? -1) + 1;
    if (deletions === 0 || inserting >= deleting) return { from: deletions, x: Math.max(inserting, 0) };
    return { from: deletions - 1, x: deleting };
  };

  let last = -1;
  while (last < 0) {
    const edits = rounds.length;
    if (edits > MOST_CHANGED_LINES)
      throw refusal('That changes too many lines to keep the bytes of the others. Make it in several edits.');
    const round = new Int32Array(edits + 1);
    for (let deletions = 0; deletions <= edits && last < 0; deletions++) {
      const shift = edits - 2 * deletions;
      let { x } = stepTo(edits, deletions);
      while (x < before.length && before[x] === after[x + shift]) x++;
      round[deletions] = x;
      if (x >= before.length && x + shift >= after.length) last = deletions;
    }
    rounds.push(round);
  }

  for (let edits = rounds.length - 1, deletions = last; edits >= 0; edits--) {
    const { from, x: start } = stepTo(edits, deletions);
    for (let x = start; x < (rounds[edits]?.[deletions] ?? 0); x++) origins[x + edits - 2 * deletions] = x;
    deletions = from;
  }
}
