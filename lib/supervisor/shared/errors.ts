import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';

export function newerFormat(key: string): SandboxError {
  return new SandboxError(
    'SPEC_CONFLICT',
    `The sandbox ${JSON.stringify(key)} was stored by a newer sandkeeper, and is left untouched. Upgrade this one, or use another profile.`,
  );
}

/** Trying again would not mend these. */
export function isFinal(error: unknown): boolean {
  return ['ENGINE_NOT_FOUND', 'SPEC_CONFLICT', 'FILE_ERROR'].includes(codeOf(error) ?? '');
}

export function teardownFailure(key: string, error: unknown): unknown {
  if (isFinal(error) || codeOf(error) === 'TEARDOWN_FAILED') return error;
  const message = `Could not remove the sandbox ${JSON.stringify(key)}. ${messageOf(error)} The removal will be tried again.`;
  return new SandboxError('TEARDOWN_FAILED', message, { cause: error });
}
