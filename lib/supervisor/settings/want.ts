import type { SupervisorOptions } from '../../contract/api.js';
import type { Held } from '../shared/held.js';
import type { SandboxConfig } from './sandbox-config.js';

/** On what terms a call takes the key's container. */
export interface Access {
  /** As the caller gave it. In a Want, it has been laid over what the key remembers. */
  config: SandboxConfig;
  /** As the option of that name; or `visit`, for a handle that knows nothing of the key, and goes by its record alone. */
  startFrom: NonNullable<SupervisorOptions['startFrom']> | 'visit';
  /** What the handle's calls run with. It is set when one of them gets its container. */
  inForce: { config: SandboxConfig };
  /** `compare`: its settings must be the config's, or `onChange` decides. */
  settings: 'compare' | 'as-they-are';
  /** `refuse` throws NOT_FOUND, where `leave` gives no container. */
  ifAbsent: 'create' | 'refuse' | 'leave';
  /** A look takes no other sandbox's place under `maxSandboxes`. */
  purpose: 'use' | 'look';
  /** It runs no command, so it waits for no setup, no service and no newer build. */
  needsOnlyFiles?: boolean;
}

export interface Cancellation {
  /** Aborts when the caller stops waiting. */
  signal: AbortSignal;
  /** Aborts when a pull is no longer worth waiting for. */
  endPull: AbortSignal;
  /** Aborts when the user has called the container off, so that even a create which has begun is cut short. */
  endCreate: AbortSignal;
}

export interface Want extends Access, Cancellation {
  takePlace(): Promise<void>;
  /** Under the key's lock: a container has been made for a key that had no data. Never rejects. */
  onNewData(held: Held, want: Want): Promise<void>;
  /** Whether another of this process's calls is running in the container. */
  isBusy(): boolean;
}

/** A handle's own. */
export function accessFor(config: SandboxConfig, startFrom: Access['startFrom']): Access {
  const terms =
    startFrom === 'visit'
      ? ({ settings: 'as-they-are', ifAbsent: 'refuse' } as const)
      : ({ settings: 'compare', ifAbsent: 'create' } as const);
  return { config, startFrom, inForce: { config }, ...terms, purpose: 'use' };
}
