import type { Backend, Container, Labels } from '../../contract/backend.js';
import { keyId, keyLabels, LABEL, workspaceOf } from '../../policy/identity.js';
import { spareIdOf } from '../../policy/spares.js';
import type { Binding, PoolStore, Spares } from '../../state/spares.js';
import { overriding } from '../../util/overriding.js';
import { sweepSpares } from './sweep.js';

export function labelledFor(key: string, container: Container, profile: string): Container {
  const { labels } = container;
  // The format stays the container's own.
  const { [LABEL.format]: _, ...ofKey } = keyLabels(labels[LABEL.scope] ?? '', profile, key);
  return { ...container, labels: { ...labels, ...ofKey } };
}

/**
 * The backend, with each spare that a key has taken shown as if it had that key's labels. So no other part of the
 * supervisor, in this process or any other, can tell it from a container that was created for the key.
 */
export function withTakenSpares(backend: Backend, store: PoolStore, profile: string): Backend {
  const bindingsFor = (selector: Labels): Binding[] =>
    LABEL.id in selector ? store.bindings((id) => id === selector[LABEL.id]) : [];
  const bindingsOf = (containers: readonly Container[]): Map<string | undefined, Binding> => {
    const creations = new Set(
      containers.map(({ labels }) => labels[LABEL.maker] && labels[LABEL.creation]).filter(Boolean),
    );
    const found = creations.size > 0 ? store.bindings((_, creation) => creations.has(creation)) : [];
    return new Map(found.map((binding) => [binding.creation, binding]));
  };
  const relabelled = (containers: readonly Container[]): Container[] => {
    const found = bindingsOf(containers);
    return containers.map((container) => {
      const binding = found.get(container.labels[LABEL.creation]);
      return binding ? labelledFor(binding.key, container, profile) : container;
    });
  };

  return overriding(backend, {
    async list(selector, signal) {
      const taken = bindingsFor(selector).map(async ({ name, creation }) => {
        const found = await backend.find(name, signal);
        return found?.labels[LABEL.creation] === creation ? [found] : [];
      });
      return relabelled((await Promise.all([backend.list(selector, signal), ...taken])).flat());
    },
    async find(name, signal) {
      const found = await backend.find(name, signal);
      return found && relabelled([found])[0];
    },
    async resume(container, signal) {
      const spare = spareIdOf(container);
      const [binding] = bindingsOf([container]).values();
      // Its taker may have died between moving the folder and linking it.
      if (spare && binding && workspaceOf(container) === 'disk')
        await store.withSpares((spares) => spares.linkData(spare, keyId(binding.key)));
      return backend.resume(container, signal);
    },
    async remove(containers, force, signal) {
      const failures = await backend.remove(containers, force, signal);
      const removed = containers.filter((container) => !failures.has(container.id) && spareIdOf(container));
      const forget = (spares: Spares): Promise<unknown> =>
        Promise.all([
          ...removed
            .flatMap((container) => spareIdOf(container) ?? [])
            .map((spare) => spares.dropFolder(spare, signal)),
          ...[...bindingsOf(removed).values()].map((binding) => spares.unbind(binding)),
        ]);
      // What can't be dropped now is the next sweep's.
      if (removed.length > 0) await store.withSpares(forget).catch(() => {});
      return failures;
    },
    removeSync(selectors, timeoutMs, isStranger) {
      const byCreation = (selector: Labels): Labels[] => {
        const { [LABEL.id]: _, ...rest } = selector;
        return bindingsFor(selector).map(({ creation }) => ({ ...rest, [LABEL.creation]: creation }));
      };
      try {
        const all = [...selectors, ...selectors.flatMap(byCreation)];
        return backend.removeSync(all, timeoutMs, (container) => relabelled([container]).every(isStranger));
      } catch {
        return false;
      }
    },
    removeLeftovers: async (labels, dryRun, signal) => [
      ...(await sweepSpares(backend, store, labels, dryRun, signal)),
      ...((await backend.removeLeftovers?.(labels, dryRun, signal)) ?? []),
    ],
  });
}
