import type { Container, ExecStream, Labels } from '../../contract/backend.js';
import type { EngineFacts } from './facts.js';
import type { Image } from './images.js';

/**
 * A way to ask one engine: by its command-line client, or by its API. Each call may be made twice without harm.
 * Creating and pulling are no part of it: only the client knows what `extraArgs` and credential helpers mean.
 */
export interface Route {
  facts(signal: AbortSignal): Promise<EngineFacts>;
  inspectImage(image: string, signal: AbortSignal): Promise<Image | undefined>;
  find(reference: string, signal: AbortSignal): Promise<Container | undefined>;
  /** All that the engine says of a container; undefined if it will not say. */
  describe(id: string, signal: AbortSignal, options?: { withSize: boolean }): Promise<unknown>;
  list(labels: Labels, signal: AbortSignal): Promise<Container[]>;
  exec(container: string, script: string, asRoot: boolean): Promise<ExecStream>;
  /** As root, with every capability. So the program must be one that the sandbox can't change. */
  execPrivileged(container: string, command: readonly string[]): Promise<ExecStream>;
  /** Resolves to the engine's complaint, if it refused. */
  start(verb: 'start' | 'unpause', id: string, timeoutMs: number, signal: AbortSignal): Promise<string | undefined>;
  rename(container: Container, name: string, signal: AbortSignal): Promise<'renamed' | 'conflict' | 'gone'>;
  remove(containers: readonly Container[], force: boolean, signal: AbortSignal): Promise<Map<string, string>>;
}
