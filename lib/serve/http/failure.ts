import type { ServerResponse } from 'node:http';
import { type FileErrorReason, SandboxError, type SandboxErrorCode } from '../../index.js';

/** Its message goes to the client. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const absent = (what: string, instead = ''): HttpError =>
  new HttpError(501, `sandkeeper does not offer ${what}. ${instead}`.trim());

/** The SDKs know a sandbox that is gone by this status and by the words "was not found". */
export const notRunning = (id: string): HttpError =>
  new HttpError(
    502,
    `The sandbox ${id} was not found among the running ones. It was killed, is paused or has timed out`,
  );

export const stopping = (): HttpError => new HttpError(503, 'The server is stopping. Connect again.');

const BY_CODE: Partial<Record<SandboxErrorCode, number>> = {
  INVALID_OPTION: 400,
  EGRESS_REFUSED: 400,
  NOT_FOUND: 404,
  LIMIT_REACHED: 429,
  UNSUPPORTED: 501,
  PORT_ERROR: 502,
  ENGINE_UNAVAILABLE: 503,
  SPEC_CONFLICT: 503,
  CLOSED: 503,
};

const BY_REASON: Readonly<Record<FileErrorReason, number>> = {
  'not-found': 404,
  'is-directory': 400,
  'not-directory': 400,
  'not-empty': 400,
  exists: 400,
  denied: 403,
  'no-space': 507,
  'too-large': 413,
  other: 500,
};

/** By its code, or a file error's reason. */
export const hasCode = (error: unknown, code: SandboxErrorCode | FileErrorReason): boolean =>
  error instanceof SandboxError && (error.reason ?? error.code) === code;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function asHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  // Node's own functions wrap the reason for an abort.
  if (error instanceof Error && error.cause instanceof HttpError) return error.cause;
  if (!(error instanceof SandboxError)) return new HttpError(500, `The server failed: ${messageOf(error)}`);
  return new HttpError((error.reason ? BY_REASON[error.reason] : BY_CODE[error.code]) ?? 500, error.message);
}

export function sendJson(outgoing: ServerResponse, status: number, value: unknown): void {
  const body = Buffer.from(JSON.stringify(value));
  outgoing.writeHead(status, { 'content-type': 'application/json', 'content-length': body.length }).end(body);
}

/** A response that has begun is cut off, so that a part is not taken for the whole. */
export function sendFailure(outgoing: ServerResponse, error: unknown): void {
  if (outgoing.headersSent) return void outgoing.destroy();
  const { status, message } = asHttpError(error);
  // Strangers and stalled senders get to keep no connection.
  if ([401, 403, 408, 421, 502].includes(status)) outgoing.setHeader('connection', 'close');
  sendJson(outgoing, status, { code: status, message });
}
