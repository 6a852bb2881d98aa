export type SandboxErrorCode =
  | 'INVALID_OPTION'
  | 'ENGINE_NOT_FOUND'
  | 'ENGINE_UNAVAILABLE'
  | 'IMAGE_UNAVAILABLE'
  | 'CREATE_FAILED'
  | 'SPEC_CONFLICT'
  | 'EGRESS_REFUSED'
  | 'LIMIT_REACHED'
  | 'TEARDOWN_FAILED'
  | 'FILE_ERROR'
  | 'NOT_FOUND'
  | 'UNSUPPORTED'
  | 'PORT_ERROR'
  | 'SNAPSHOT_FAILED'
  | 'CONFLICT'
  | 'CLOSED';

export type FileErrorReason =
  | 'not-found'
  | 'is-directory'
  | 'not-directory'
  | 'not-empty'
  | 'exists'
  | 'denied'
  | 'no-space'
  | 'too-large'
  | 'other';

/** Everything that sandkeeper throws. The message names the cause and the fix. */
export class SandboxError extends Error {
  override readonly name = 'SandboxError';
  readonly code: SandboxErrorCode;
  /** Every FILE_ERROR has one, and no other error. */
  declare readonly reason?: FileErrorReason;
  /** The files that a CONFLICT is about, if it is about any. */
  declare readonly files?: string[];

  constructor(
    code: SandboxErrorCode,
    message: string,
    options?: { cause?: unknown; reason?: FileErrorReason; files?: string[] },
  ) {
    super(message, options);
    this.code = code;
    if (options?.files) this.files = options.files;
    if (code === 'FILE_ERROR') this.reason = options?.reason ?? reasonOf(options?.cause);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of one of our errors or of a system error. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

const REASONS: Readonly<Record<string, FileErrorReason>> = {
  ENOENT: 'not-found',
  EISDIR: 'is-directory',
  ENOTDIR: 'not-directory',
  ENOTEMPTY: 'not-empty',
  EEXIST: 'exists',
  EACCES: 'denied',
  EPERM: 'denied',
  EROFS: 'denied',
  ENOSPC: 'no-space',
  EDQUOT: 'no-space',
  EFBIG: 'too-large',
};

function reasonOf(cause: unknown): FileErrorReason {
  return (cause instanceof SandboxError ? cause.reason : REASONS[codeOf(cause) ?? '']) ?? 'other';
}
