import { RECIPE } from '../../policy/fingerprint.js';
import type { Acquisition } from '../settings/acquisition.js';
import type { Circumstances } from './create.js';
import type { Pending } from './pending.js';

/** A snapshot gets the image that it was taken on. But a packed key, like one that is asleep, gives way to a changed Dockerfile. */
export async function chooseImage(
  { context, want }: Acquisition,
  pending: Pending | undefined,
  signal: AbortSignal,
): Promise<Pick<Circumstances, 'image' | 'isOutdated' | 'origin'>> {
  const { spec, heritage } = want.config;
  const { image, origin = 'new' } = (await pending?.start()) ?? {};
  const mayBeOld = image ? origin === 'restarted' : want.needsOnlyFiles === true;
  const isOutdated = mayBeOld && (await context.pulls.isOutdated(spec, image, signal));
  const givesWay = isOutdated && !want.needsOnlyFiles && !heritage.leaves(RECIPE);
  return givesWay ? { image: undefined, isOutdated: false, origin: 'new' } : { image, isOutdated, origin };
}
