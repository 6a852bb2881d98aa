import type { FileOperationError } from 'deepagents';
import { type FileErrorReason, type Sandbox, SandboxError } from '../../index.js';
import type { BaseDirectory } from '../common/files.js';

const CAUSES: Partial<Record<FileErrorReason, FileOperationError>> = {
  'not-found': 'file_not_found',
  denied: 'permission_denied',
  'is-directory': 'is_directory',
  'not-directory': 'invalid_path',
  other: 'invalid_path',
};

/** What deepagents has no word for, such as a full disk or an engine that is down, is thrown. */
function causeOf(error: unknown): FileOperationError {
  if (!(error instanceof SandboxError)) throw error;
  const cause = error.code === 'INVALID_OPTION' ? 'invalid_path' : error.reason && CAUSES[error.reason];
  if (!cause) throw error;
  return cause;
}

export async function uploadFiles(box: Sandbox, base: BaseDirectory, files: [string, Uint8Array][]) {
  const responses = [];
  for (const [path, content] of files) {
    const writing = box.writeFile(await base.resolve(path), content);
    responses.push({ path, error: await writing.then(() => null, causeOf) });
  }
  return responses;
}

export async function downloadFiles(box: Sandbox, base: BaseDirectory, paths: string[]) {
  const responses = [];
  for (const path of paths) {
    try {
      responses.push({ path, content: await box.readFile(await base.resolve(path)), error: null });
    } catch (error) {
      responses.push({ path, content: null, error: causeOf(error) });
    }
  }
  return responses;
}
