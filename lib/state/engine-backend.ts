import type { Backend, Container } from '../contract/backend.js';

/** Removes containers by name once this process has ended, however it ended. */
export interface DeathWatch {
  /** Replaces the names. A container may be created after its name is given. */
  update(names: readonly string[]): Promise<void>;
  /** Acts now as it would at this process's end. */
  end(): void;
}

/** What Docker and Podman add to the public `Backend`. */
export interface EngineBackend extends Backend {
  hasImage?(image: string, signal: AbortSignal): Promise<boolean>;
  /** The ids of those whose image's name means another image by now. Each comes with the name in its key's record. */
  withMovedTag?(containers: ReadonlyMap<Container, string | undefined>, signal: AbortSignal): Promise<Set<string>>;
  /** Gives a running container another name. With `watchForDeath`, it makes a `pool` possible. */
  rename?(container: Container, name: string, signal: AbortSignal): Promise<'renamed' | 'conflict' | 'gone'>;
  /** No I/O until the first `update`. */
  watchForDeath?(): DeathWatch;
}
