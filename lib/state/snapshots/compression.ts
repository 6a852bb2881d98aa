import { promisify } from 'node:util';
import { codeOf, messageOf } from '../../contract/errors.js';
import { MOST_CHUNK_BYTES } from '../../policy/chunks.js';

/** Brotli adds a few bytes to what it can't shrink. */
export const MOST_PACKED_BYTES = MOST_CHUNK_BYTES + 64 * 1024;

/** At this quality Brotli is several times as fast as gzip, and passes quickly over what does not shrink. */
export async function compress(bytes: Buffer): Promise<Buffer> {
  const { brotliCompress, constants } = await import('node:zlib');
  const params = { [constants.BROTLI_PARAM_QUALITY]: 1, [constants.BROTLI_PARAM_SIZE_HINT]: bytes.length };
  return promisify(brotliCompress)(bytes, { params, chunkSize: bytes.length + 1024 });
}

/** Undefined for what is damaged, or larger than any chunk. */
export async function decompress(packed: Buffer): Promise<Buffer | undefined> {
  const { brotliDecompress } = await import('node:zlib');
  const options = { maxOutputLength: MOST_CHUNK_BYTES, chunkSize: Math.max(packed.length, 128 * 1024) };
  return promisify(brotliDecompress)(packed, options).catch((error) => {
    // A damaged chunk is deleted, so a lack of memory must not pass for damage.
    if (/alloc|initiali/i.test(`${codeOf(error)} ${messageOf(error)}`)) throw error;
    return undefined;
  });
}
