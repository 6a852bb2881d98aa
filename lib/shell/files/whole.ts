import { SandboxError } from '../../contract/errors.js';
import type { Connection } from '../connection.js';
import { FILE_READ, FILE_WRITE } from '../scripts.generated.js';
import { CHANGED_EXIT_CODE, GREW_EXIT_CODE } from './changes.js';
import { Attempt } from './failures.js';
import { MAX_FILE_BYTES } from './limits.js';
import { octal, runFileScript, withDrafts } from './programs.js';

const TOO_LARGE_EXIT_CODE = 100;
/** Of a file that changes each time. */
const MAX_READS = 3;

export function fileTooLarge(path: string): SandboxError {
  const limit = `the limit is ${MAX_FILE_BYTES / 2 ** 20} MiB`;
  const message = `${JSON.stringify(path)} is too large: ${limit}. Use the streams of box.files, or its upload() and download().`;
  return new SandboxError('FILE_ERROR', message, { reason: 'too-large' });
}

export async function readFile(
  connection: Connection,
  start: string,
  path: string,
  signal: AbortSignal,
  onProgress?: (bytesSoFar: number) => void,
): Promise<Buffer> {
  const script = { program: FILE_READ, args: [MAX_FILE_BYTES], maxOutputBytes: MAX_FILE_BYTES, onProgress };
  let beforeItGrew: Buffer | undefined;
  for (let tries = 0; tries < MAX_READS; tries++) {
    const { exitCode, stdout, tooLong, complaint } = await runFileScript(connection, { start, path }, script, signal);
    if (tooLong || exitCode === TOO_LARGE_EXIT_CODE) throw fileTooLarge(path);
    if (exitCode === 0) return stdout;
    if (exitCode !== GREW_EXIT_CODE && exitCode !== CHANGED_EXIT_CODE)
      throw Attempt.on('read', path).refusal(complaint);
    if (beforeItGrew?.equals(stdout.subarray(0, beforeItGrew.length))) return beforeItGrew;
    beforeItGrew = exitCode === GREW_EXIT_CODE ? stdout : undefined;
  }
  throw Attempt.on('read', path).changed();
}

export async function writeFile(
  connection: Connection,
  start: string,
  path: string,
  data: Uint8Array,
  signal: AbortSignal,
  mode?: number,
): Promise<void> {
  const script = { program: withDrafts(connection, FILE_WRITE), args: [data.length, octal(mode)], stdin: data };
  const result = await runFileScript(connection, { start, path }, script, signal);
  if (result.exitCode !== 0) throw Attempt.on('write', path).refusal(result.complaint);
}
