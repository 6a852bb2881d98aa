import { digest } from '../../policy/identity.js';
import { SERVICE_PREFIX } from '../jobs.js';
import type { Request } from '../request.js';
import { CONTEXTS_PY, KERNEL_PY, RELAY_PY, TENDER_PY } from '../scripts.generated.js';

/** The programs come in a variable, out of sight of `ps`. None may import a file of the user's directory. */
const LOADER = 'import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ.pop("_SANDKEEPER_PROGRAM"))';

const PROGRAMS = {
  relay: { flags: '-I -S', env: { _SANDKEEPER_PROGRAM: RELAY_PY } },
  contexts: { flags: '', env: { _SANDKEEPER_PROGRAM: CONTEXTS_PY } },
  tender: { flags: '', env: { _SANDKEEPER_PROGRAM: TENDER_PY, _SANDKEEPER_KERNEL: KERNEL_PY } },
};

/** What a shell exits with. */
export const NO_PYTHON = 127;
/** What relay.py exits with, if no tender has taken the cell. */
export const NO_KERNEL = 3;

const contextId = (name: string): string => digest(16, 'context', name);

/** A kernel's job is a service, so that it keeps no sandbox awake. No list of jobs takes an id of this length. */
export const kernelJobId = (name: string): string => `${SERVICE_PREFIX}kernel${contextId(name)}`;

/** Runs one of lib/link/kernels/python for a context, with the Python that the request's shell would choose. */
export function inPython(program: keyof typeof PROGRAMS, name: string, request: Request): Request {
  const [{ flags, env }, id] = [PROGRAMS[program], contextId(name)];
  const folders = `"$_sk_kept/contexts/${id}" "\${_SANDKEEPER_RUN:-/dev/.sandkeeper}/kernel.${id}"`;
  const choice = '_sk_python=python3; command -v python3 >/dev/null || _sk_python=python';
  return { ...request, env, command: `${choice}; exec $_sk_python ${flags} -c '${LOADER}' ${folders}` };
}
