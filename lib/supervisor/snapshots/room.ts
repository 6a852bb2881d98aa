import { statfs } from 'node:fs/promises';
import type { CutPart } from '../../policy/chunks.js';
import { formatBytes, MEBIBYTE } from '../../util/sizes.js';
import type { Archive } from '../storage/archive.js';

type Parts = readonly Pick<CutPart, 'kind' | 'bytes'>[];

const bytesIn = (parts: Parts): number => parts.reduce((sum, { bytes }) => sum + bytes, 0);

export async function refuseWithoutRoom({ hostFolder }: Archive, parts: Parts): Promise<void> {
  if (!hostFolder) return;
  const needed = bytesIn(parts.filter(({ kind }) => kind === 'disk'));
  const { bavail, bsize } = await statfs(hostFolder);
  if (needed > bavail * bsize)
    throw new Error(`the disk is full: it needs ${formatBytes(needed)}, and ${formatBytes(bavail * bsize)} are free`);
}

export function refuseOverCap(diskMb: number | null | undefined, parts: Parts): void {
  if (diskMb && bytesIn(parts) > diskMb * MEBIBYTE)
    throw new Error(
      `the archive holds ${formatBytes(bytesIn(parts))}, which is more than a diskMb of ${diskMb} allows`,
    );
}
