import type { Container } from '../../contract/backend.js';
import { isRecord } from '../../options/schema.js';
import type { Route } from './route.js';

/** Docker makes one for each `VOLUME` of the image, and does not say what one volume holds. */
const isAnonymousVolume = (mount: unknown): boolean =>
  isRecord(mount) && mount.Type === 'volume' && /^[0-9a-f]{64}$/.test(String(mount.Name));

export async function diskUse(
  route: Route,
  { id }: Container,
  signal: AbortSignal,
): Promise<{ bytes: number; complete: boolean } | undefined> {
  const shown = await route.describe(id, signal, { withSize: true });
  // Docker gives -1 for a count that failed.
  if (!isRecord(shown) || typeof shown.SizeRw !== 'number' || shown.SizeRw < 0) return undefined;
  return { bytes: shown.SizeRw, complete: !(Array.isArray(shown.Mounts) && shown.Mounts.some(isAnonymousVolume)) };
}
