import type { Backend, Container, CreateRequest, Labels } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { SpareBinding, Store } from '../../contract/store.js';
import { creationOf, Doors } from '../../link/reach/doors.js';
import { inEachFormat, isImpostor, keyId, LABEL, workspaceOf } from '../../policy/identity.js';
import { enforcesRules } from '../../policy/isolation.js';
import { behindProxy, hasKind } from '../../policy/network-kind.js';
import { labelledFor, spareIdOf } from '../../policy/spares.js';

/**
 * The containers of this profile's keys. One that only inherited our labels is never seen. A spare that a key has taken,
 * in any process, is shown with that key's labels, so nothing else can tell it from one that was created for the key.
 */
export class OwnContainers {
  /** Undefined if the backend mounts none. */
  readonly doors: Doors | undefined;

  readonly #backend: Backend;
  readonly #store: Store;
  readonly #profile: string;
  readonly #retrofitted = new WeakSet<Container>();

  constructor(backend: Backend, store: Store, profile: string, stateDir: string) {
    this.doors = backend.capabilities.mountsAgent ? new Doors(stateDir, () => store.identity().scope) : undefined;
    this.#backend = backend;
    this.#store = store;
    this.#profile = profile;
  }

  async all(signal: AbortSignal): Promise<Container[]> {
    return this.#own(await this.#backend.list(this.#scoped({}), signal));
  }

  async ofKey(id: string, signal: AbortSignal): Promise<Container[]> {
    const taken = this.#takenBy(id).map(async ({ name, creation }) => {
      const found = await this.#backend.find(name, signal);
      return found?.labels[LABEL.creation] === creation ? [found] : [];
    });
    const created = this.#backend.list(this.#scoped({ [LABEL.id]: id }), signal);
    return this.#own((await Promise.all([created, ...taken])).flat());
  }

  async find(name: string, signal: AbortSignal): Promise<Container | undefined> {
    const found = await this.#backend.find(name, signal);
    return found && this.#relabelled([found])[0];
  }

  async create(request: CreateRequest, signal: AbortSignal): Promise<Container | 'conflict' | 'no-image'> {
    const agentFolder = await this.doors?.make(creationOf(request), request.removeOnExit);
    let made: Awaited<ReturnType<Backend['create']>> | undefined;
    try {
      made = await this.#backend.create({ ...request, agentFolder }, signal);
      if (made === 'no-fence' && enforcesRules(this.#backend.capabilities))
        made = await this.#backend.create({ ...behindProxy(request), agentFolder }, signal);
      if (made !== 'no-fence') return made;
      throw new SandboxError(
        'UNSUPPORTED',
        "The engine can't keep this sandbox to the public internet. Set network to true.",
      );
    } finally {
      if (typeof made !== 'object') await this.doors?.remove(creationOf(request));
    }
  }

  async resume(container: Container, signal: AbortSignal): Promise<boolean> {
    const spare = spareIdOf(container);
    const [binding] = this.#bindingsOf([container]);
    // Its taker may have died between moving the storage and linking it.
    if (spare && binding && workspaceOf(container) === 'disk')
      await this.#store.spares?.linkData?.(spare, keyId(binding.key));
    // It could not start without the folder that it mounts.
    await this.doors?.make(creationOf(container), false);
    return this.#backend.resume(container, signal);
  }

  /** Before anything runs in a container that may have been started anew, by whomever. */
  async restoreWalls(container: Container, signal: AbortSignal): Promise<void> {
    if (!hasKind(container, 'fenced') && !hasKind(container, 'proxied')) return;
    await this.#backend.walls?.restore(container, await this.doors?.find(container), signal);
  }

  async retrofitWalls(container: Container, proxies: readonly string[], signal: AbortSignal): Promise<boolean> {
    const isFenced = await this.#backend.walls?.retrofit(container, await this.doors?.forHelpers(), signal, proxies);
    if (isFenced) this.#retrofitted.add(container);
    return isFenced === true;
  }

  /** It goes by the object, and not the id: such walls last only until the container is started again. */
  isRetrofitted(container: Container): boolean {
    return this.#retrofitted.has(container);
  }

  async remove(containers: readonly Container[], force: boolean, signal: AbortSignal): Promise<Map<string, string>> {
    const failures = await this.#backend.remove(containers, force, signal);
    const removed = containers.filter(({ id }) => !failures.has(id));
    // What can't be dropped now is the next sweep's.
    await this.#forgetSpares(removed, signal).catch(() => {});
    await Promise.all(removed.map((container) => this.doors?.remove(creationOf(container))));
    return failures;
  }

  /** What is removed by its labels alone must be of a format that this version knows. Never throws. */
  removeSync(selectors: readonly Labels[], timeoutMs: number): boolean {
    try {
      const taken = selectors.flatMap(({ [LABEL.id]: id }) => (id ? this.#takenBy(id) : []));
      const all = [...selectors, ...taken.map(({ creation }) => ({ [LABEL.creation]: creation }))];
      const known = all.flatMap((labels) => inEachFormat(this.#scoped(labels)));
      return this.#backend.removeSync(known, timeoutMs, (container) => this.#own([container]).length === 0);
    } catch {
      return false;
    }
  }

  async #forgetSpares(removed: readonly Container[], signal: AbortSignal): Promise<void> {
    const { spares } = this.#store;
    for (const spare of removed.flatMap((container) => spareIdOf(container) ?? []))
      await spares?.dropData(spare, signal);
    for (const binding of this.#bindingsOf(removed)) await spares?.unbind?.(binding);
  }

  #scoped(labels: Labels): Labels {
    return { [LABEL.scope]: this.#store.identity().scope, ...labels };
  }

  #own(containers: readonly Container[]): Container[] {
    return this.#relabelled(containers).filter((container) => !isImpostor(container));
  }

  #takenBy(id: string): SpareBinding[] {
    return this.#store.spares?.bindings?.((other) => other === id) ?? [];
  }

  #bindingsOf(containers: readonly Container[]): SpareBinding[] {
    const creations = new Set(containers.flatMap((container) => spareIdOf(container)?.creation ?? []));
    return (creations.size > 0 && this.#store.spares?.bindings?.((_, creation) => creations.has(creation))) || [];
  }

  #relabelled(containers: readonly Container[]): Container[] {
    const keys = new Map(this.#bindingsOf(containers).map(({ creation, key }) => [creation, key]));
    return containers.map((container) => {
      const key = keys.get(container.labels[LABEL.creation] ?? '');
      return key === undefined ? container : labelledFor(key, container, this.#profile);
    });
  }
}
