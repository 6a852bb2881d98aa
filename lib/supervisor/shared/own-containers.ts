import type { Backend, Labels } from '../../contract/backend.js';
import { KNOWN_FORMATS } from '../../policy/format.js';
import { isImpostor, LABEL } from '../../policy/identity.js';
import { overriding } from '../../util/overriding.js';

const inEachFormat = (labels: Labels): Labels[] =>
  KNOWN_FORMATS.map((format) => ({ ...labels, [LABEL.format]: format }));

/**
 * The backend as a supervisor uses it. A container that only inherited our labels is never seen, and what is removed
 * by its labels alone is of a format that this version knows.
 */
export function ownContainersOf(backend: Backend): Backend {
  return overriding(backend, {
    list: async (labels, signal) => (await backend.list(labels, signal)).filter((container) => !isImpostor(container)),
    removeSync: (selectors, ...rest) => backend.removeSync(selectors.flatMap(inEachFormat), ...rest),
    async removeLeftovers(labels, dryRun, signal) {
      const found = [];
      for (const selector of inEachFormat(labels))
        found.push(...((await backend.removeLeftovers?.(selector, dryRun, signal)) ?? []));
      return found;
    },
  });
}
