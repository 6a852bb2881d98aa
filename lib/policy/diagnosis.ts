import type { Diagnosis } from '../contract/backend.js';
import { messageOf } from '../contract/errors.js';

/** Our errors end with a sentence that gives the fix. */
export function failure(check: string, error: unknown): Diagnosis {
  const message = messageOf(error);
  const [, detail = message, fix = 'Mend that, and run this again.'] = /^(.*[.?])\s+([A-Z].*)$/s.exec(message) ?? [];
  return { check, status: 'failed', detail, fix };
}
