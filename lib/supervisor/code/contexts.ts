import type { CodeContexts } from '../../contract/code.js';
import { SandboxError } from '../../contract/errors.js';
import { Unreachable } from '../../link/not-begun.js';
import type { Request } from '../../link/request.js';
import { listIn } from '../../link/wire/reply.js';
import { contextOptions } from '../../options/code.js';
import { anyName } from '../../options/supervisor.js';
import type { Reach } from '../key/reach.js';
import type { Access } from '../settings/want.js';
import type { Held } from '../shared/held.js';
import { MOST_CONTEXTS, noSuchContext } from './errors.js';
import { contextIn, Kernel } from './kernel.js';

type Options = ReturnType<typeof contextOptions>;

/** `look` is the access that never creates a container. */
export function codeContextsOf(
  reach: Reach,
  look: () => Access,
  draft: (options: Options) => (held: Held) => Request,
): CodeContexts {
  /** Only `first` holds up the key's later calls. Undefined if there is no container. */
  const withKernel = async <T>(
    { access, name, options = {} }: { access: Access; name: string; options?: Options },
    task: (kernel: Kernel) => Promise<T>,
    first?: (kernel: Kernel) => Promise<void>,
  ): Promise<T | undefined> => {
    const requestFor = draft(options);
    const opened = await reach.worker().open(access, async (held, signal) => {
      const kernel = new Kernel(held.link, name, requestFor(held), signal);
      if (!(await held.link.isReachable())) throw new Unreachable('it does not answer');
      await first?.(kernel);
      return { ended: task(kernel) };
    });
    return opened?.ended.catch((error) => Promise.reject(error instanceof Unreachable ? error.explain() : error));
  };

  const end = (action: 'restart' | 'remove') => async (name: string) => {
    // The first kill ends the cell that has the turn. Cells that were waiting may then start another kernel.
    const kill = (kernel: Kernel): Promise<void> => kernel.kill();
    const task = (kernel: Kernel) => kernel.inTurn(() => kill(kernel).then(() => kernel.ask(action)));
    if (!(await withKernel({ access: look(), name: anyName(name, 'name') }, task, kill))) throw noSuchContext();
  };

  return {
    async create(name, options) {
      const call = { access: reach.access, name: anyName(name, 'name'), options: contextOptions(options, 'options') };
      const created = await withKernel(call, (kernel) => kernel.inTurn(() => kernel.start()));
      return created ?? Promise.reject(noSuchContext());
    },
    async list() {
      const reply = await withKernel({ access: look(), name: '' }, (kernel) => kernel.ask('list')).catch((error) =>
        error instanceof SandboxError && error.code === 'UNSUPPORTED' ? undefined : Promise.reject(error),
      );
      const contexts = listIn(reply?.records, 2 * MOST_CONTEXTS).map(contextIn);
      return contexts.sort((a, b) => (a.name < b.name ? -1 : 1));
    },
    restart: end('restart'),
    remove: end('remove'),
  };
}
