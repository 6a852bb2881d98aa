import { SandboxError } from '../../contract/errors.js';
import { Capture } from '../capture.js';
import { AgentFailure } from '../wire/reply.js';
import type { Exchange } from './exchange.js';
import { MAX_FILE_BYTES } from './limits.js';

/** Of a file that changes each time. */
const MAX_READS = 3;

export function fileTooLarge(path: string): SandboxError {
  const limit = `the limit is ${MAX_FILE_BYTES / 2 ** 20} MiB`;
  const message = `${JSON.stringify(path)} is too large: ${limit}. Use the streams of box.files, or its upload() and download().`;
  return new SandboxError('FILE_ERROR', message, { reason: 'too-large' });
}

export async function readWhole(
  path: string,
  open: () => Promise<Exchange>,
  signal: AbortSignal,
  onProgress?: (bytesSoFar: number) => void,
): Promise<Buffer> {
  async function gather(exchange: Exchange): Promise<Buffer> {
    const capture = new Capture(MAX_FILE_BYTES);
    for await (const chunk of exchange.chunks()) {
      capture.push(chunk);
      if (capture.truncated) throw fileTooLarge(path);
      onProgress?.(capture.total);
    }
    return capture.bytes();
  }

  for (let reads = 1; ; reads++) {
    try {
      return await (await open()).during(signal, gather);
    } catch (error) {
      const code = error instanceof Error && error.cause instanceof AgentFailure && error.cause.code;
      if (code === 'too-large') throw fileTooLarge(path);
      if (code !== 'changed' || reads === MAX_READS) throw error;
    }
  }
}
