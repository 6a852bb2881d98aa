import type { ResizableLimits } from '../../contract/backend.js';
import { MEBIBYTE } from '../../util/sizes.js';

/** The kernel's own number for no limit on memory. Neither engine's `update` has another way to lift one. */
export const ALL_MEMORY = '9223372036854771712';

/** The limits in the `HostConfig` of `container inspect`. */
export interface ShownLimits {
  NanoCpus?: number;
  Memory?: number;
  PidsLimit?: number | null;
}

export function limitsIn({ NanoCpus = 0, Memory = 0, PidsLimit }: ShownLimits): ResizableLimits {
  return {
    cpus: Math.round(NanoCpus / 1e6) / 1000,
    memoryMb: Memory > 0 && Number.isSafeInteger(Memory) ? Memory / MEBIBYTE : 0,
    pids: Math.max(PidsLimit ?? 0, 0),
  };
}
