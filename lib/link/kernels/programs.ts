import { digest } from '../../policy/identity.js';
import { SERVICE_PREFIX } from '../jobs.js';
import type { Request } from '../request.js';
import { CELL_OUTPUT_PY, CONTEXTS_PY, KERNEL_PY, RELAY_PY, TENDER_PY } from '../scripts.generated.js';

/** No program may import a file of the user's directory. */
const START = 'import os, sys; sys.path[:] = filter(None, sys.path)';
/** The programs and their one module come in variables, out of sight of `ps`. */
const RUN = 'exec(os.environ.pop("_SANDKEEPER_PROGRAM"))';
const MAKE_MODULE =
  'sys.modules["cell_output"] = module = type(sys)("cell_output"); exec(os.environ.pop("_SANDKEEPER_MODULE"), vars(module))';

const PROGRAMS = {
  relay: { flags: '-I -S', steps: [START, RUN], env: { _SANDKEEPER_PROGRAM: RELAY_PY } },
  contexts: { flags: '', steps: [START, RUN], env: { _SANDKEEPER_PROGRAM: CONTEXTS_PY } },
  tender: {
    flags: '',
    steps: [START, MAKE_MODULE, RUN],
    env: { _SANDKEEPER_PROGRAM: TENDER_PY, _SANDKEEPER_MODULE: CELL_OUTPUT_PY, _SANDKEEPER_KERNEL: KERNEL_PY },
  },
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
  const [{ flags, steps, env }, id] = [PROGRAMS[program], contextId(name)];
  const folders = `"$_sk_kept/contexts/${id}" "\${_SANDKEEPER_RUN:-/dev/.sandkeeper}/kernel.${id}"`;
  const choice = '_sk_python=python3; command -v python3 >/dev/null || _sk_python=python';
  return { ...request, env, command: `${choice}; exec $_sk_python ${flags} -c '${steps.join('; ')}' ${folders}` };
}
