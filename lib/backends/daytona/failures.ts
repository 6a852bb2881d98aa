import { messageOf, SandboxError, type SandboxErrorCode } from '../../contract/errors.js';
import { sentence } from '../hosted/sdk.js';
import type { Failure } from './sdk.js';

const LONGEST_WAIT_MS = 60_000;

export const statusOf = (error: unknown): number | undefined => (error as Failure | undefined)?.statusCode;

/** A sandbox takes no order while it carries out another. */
export const isBusy = (error: unknown): boolean =>
  statusOf(error) === 409 ||
  (statusOf(error) === 400 && /state change in progress|not in valid state|not started/i.test(messageOf(error)));

/** Each of Daytona's limits has a header of its own, such as Retry-After-sandbox-create. */
function retryAfterMs({ headers = {} }: Failure): number {
  const seconds = Object.entries(headers).map(([name, value]) => (/^retry-after/i.test(name) && Number(value)) || 0);
  return Math.max(0, ...seconds) * 1000;
}

export function waitFor(error: unknown): number | undefined {
  if (!(error instanceof Error) || error instanceof SandboxError) return undefined;
  const status = statusOf(error);
  if (status === 429) return retryAfterMs(error) <= LONGEST_WAIT_MS ? retryAfterMs(error) : undefined;
  return (status === undefined ? /Connection|Timeout/.test(error.name) : status >= 500) ? 0 : undefined;
}

/** `refused` is the code for a request that Daytona has understood, and will not carry out. */
export function explain(error: unknown, refused: SandboxErrorCode = 'ENGINE_UNAVAILABLE'): SandboxError {
  if (error instanceof SandboxError) return error;
  const [status, said] = [statusOf(error), sentence(error)];
  const unavailable = (message: string): SandboxError => new SandboxError('ENGINE_UNAVAILABLE', message);
  if (/network access is restricted/i.test(said)) {
    return new SandboxError(
      'UNSUPPORTED',
      "This Daytona organization's tier does not let a sandbox's network be closed, which every network but true needs. Set network to true, which gives what the tier allows, or move to a higher tier.",
    );
  }
  if (status === 401) return unavailable(`Daytona did not take the key: ${said} Check DAYTONA_API_KEY.`);
  if (status === 429) {
    const seconds = retryAfterMs(error as Failure) / 1000;
    return unavailable(`Daytona's rate limit is reached. Try again ${seconds ? `in ${seconds} s` : 'later'}.`);
  }
  if (status === undefined || status >= 500) return unavailable(`Daytona could not be asked: ${said} Try again later.`);
  return new SandboxError(
    refused,
    `Daytona refused: ${said} Check the key's permissions and the organization's limits.`,
  );
}
