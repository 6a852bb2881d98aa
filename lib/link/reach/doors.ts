import { existsSync, rmSync } from 'node:fs';
import { chmod, link, mkdir, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Container } from '../../contract/backend.js';
import { codeOf } from '../../contract/errors.js';
import { LABEL } from '../../policy/identity.js';
import { AGENT_FILE, dropOtherAgents, placeAgent } from './binary.js';
import type { Way } from './reach.js';

/** A younger door may be that of a create which is still under way. */
const UNCLAIMED_MS = 120_000;

/** The agent that the door was first given, under a name that a container's stored command can rely on. */
export const GATE_FILE = 'gate';
/** The `resolv.conf` of a container behind the host's proxy. */
export const NAME_SERVER_FILE = 'resolv.conf';

export const creationOf = ({ labels }: Pick<Container, 'labels'>): string => labels[LABEL.creation] ?? '';

/**
 * A door is a folder of the host that one container mounts, read-only. It holds the agent, and is the quick way to it.
 * A container does without if anything here fails, so nothing here throws.
 */
export class Doors {
  readonly #folder: string;
  readonly #scope: () => string;
  /** Those of this process's `turn` and `session` containers, which end with it. */
  readonly #owned = new Set<string>();
  readonly #starting = new Set<string>();

  constructor(stateDir: string, scope: () => string) {
    this.#folder = join(stateDir, 'doors');
    this.#scope = scope;
  }

  /** For a container that is about to be created or woken. Gives the folder to mount. */
  make(creation: string, isOwned: boolean): Promise<string | undefined> {
    if (isOwned) this.#owned.add(creation);
    this.#starting.add(creation);
    return this.#whole(this.#pathOf(creation));
  }

  /** The one for helper containers that belong to no create. It stays. */
  forHelpers(): Promise<string | undefined> {
    return this.#whole(join(this.#folder, 'for-helpers'));
  }

  /** One that another version has made is given what this one needs. */
  async find(container: Container): Promise<string | undefined> {
    const door = this.#pathOf(creationOf(container));
    return existsSync(door) ? this.#whole(door) : undefined;
  }

  async of(container: Container): Promise<Pick<Way, 'door' | 'isStarting'>> {
    const isStarting = this.#starting.delete(creationOf(container));
    return { door: await this.find(container), isStarting };
  }

  async remove(creation: string): Promise<void> {
    this.#owned.delete(creation);
    this.#starting.delete(creation);
    await rm(this.#pathOf(creation), { recursive: true, force: true }).catch(() => {});
  }

  removeOwnedSync(): void {
    try {
      for (const creation of this.#owned) rmSync(this.#pathOf(creation), { recursive: true, force: true });
    } catch {}
  }

  /** Removes those whose containers have ended by themselves. `list` gives every container of the scope. */
  async sweep(list: () => Promise<Container[]>): Promise<void> {
    const prefix = `${this.#scope()}.`;
    const names = (await readdir(this.#folder).catch(() => [])).filter((name) => name.startsWith(prefix));
    const inUse = new Set(names.length > 0 ? (await list()).map(creationOf) : []);
    for (const creation of names.map((name) => name.slice(prefix.length)).filter((name) => !inUse.has(name))) {
      const { mtimeMs = Infinity } = (await stat(this.#pathOf(creation)).catch(() => undefined)) ?? {};
      if (Date.now() - mtimeMs > UNCLAIMED_MS) await this.remove(creation);
    }
  }

  #pathOf(creation: string): string {
    return join(this.#folder, `${this.#scope()}.${creation.replace(/\W/g, '')}`);
  }

  async #whole(door: string): Promise<string | undefined> {
    try {
      if (!existsSync(join(door, AGENT_FILE))) await this.#furnish(door);
      return door;
    } catch {
      return undefined;
    }
  }

  /** The agent comes last, since a door that has it counts as whole. */
  async #furnish(door: string): Promise<void> {
    const agent = await placeAgent(this.#folder);
    await mkdir(door, { recursive: true });
    const place = (name: string): Promise<unknown> =>
      link(agent, join(door, name)).catch((error) => codeOf(error) === 'EEXIST' || Promise.reject(error));
    const nameServer = join(door, NAME_SERVER_FILE);
    const nameOwnServer = writeFile(nameServer, 'nameserver 127.0.0.1\n').then(() => chmod(nameServer, 0o644));
    await Promise.all([chmod(door, 0o755), dropOtherAgents(this.#folder), place(GATE_FILE), nameOwnServer]);
    await place(AGENT_FILE);
    await dropOtherAgents(door);
  }
}
