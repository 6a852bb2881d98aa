import type { Entry } from '../../contract/store.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import type { Reach } from '../key/reach.js';
import { memoryOf } from '../settings/foresee.js';
import type { Memory } from '../shared/held.js';

/** What a key remembers once it has a snapshot's contents. The image is the snapshot's, since the installs need it. */
export async function memoryWith(
  reach: Reach,
  entry: Entry,
  { image }: { image: string },
  signal: AbortSignal,
): Promise<Memory> {
  const memory = await memoryOf(reach, entry, signal);
  const { settings = {}, choosers = {}, ...others } = memory.remembered ?? {};
  if (image === (settings.image ?? DEFAULT_SPEC.image)) return memory;
  const { image: _, ...otherChoosers } = choosers;
  return { ...memory, remembered: { ...others, choosers: otherChoosers, settings: { ...settings, image } } };
}
