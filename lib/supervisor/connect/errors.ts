import { SandboxError } from '../../contract/errors.js';
import type { Unreachable } from '../../link/not-begun.js';
import { redact } from '../../util/redact.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';

export function specConflict(key: string, reason: string): SandboxError {
  return new SandboxError(
    'SPEC_CONFLICT',
    `The sandbox ${JSON.stringify(key)} ${reason}. Use the same settings, or stop() it: its disk data is kept.`,
  );
}

export function missingImage(image: string): SandboxError {
  return new SandboxError(
    'IMAGE_UNAVAILABLE',
    `The engine has no image ${image}. Pull or build it, or set pull to "missing".`,
  );
}

/** For a new container that did not answer. */
export function noShell(error: Unreachable, { spec, env }: SandboxConfig): unknown {
  const said = redact(error.message, Object.values(env));
  return (
    error.cause ??
    new SandboxError(
      'CREATE_FAILED',
      `The container started, but no shell answered in it (${said}). The image ${spec.image} needs a POSIX shell at /bin/sh, and on Kubernetes or a remote engine also cat and chmod; an entrypoint that is run must go on to run its arguments.`,
    )
  );
}
