import type { Remembered } from '../../contract/settings.js';
import type { Context } from '../shared/context.js';
import { checkHost, type HostCheck } from './host-check.js';
import { resolveConfig } from './resolve.js';
import type { SandboxConfig } from './sandbox-config.js';
import type { Want } from './want.js';

/** What the steps of one attempt to get a call its container share. */
export interface Acquisition {
  context: Context;
  key: string;
  /** Its config is the caller's, laid over `known`. */
  want: Want;
  /** What the key remembered before this call. */
  known: Remembered | undefined;
  checkHost(): Promise<HostCheck>;
  warn(reason: string): void;
}

export type Begin = (known: Remembered | undefined) => Acquisition;

/** A call's attempts look at the host once for each config, and give each warning once. */
export function acquisitionsFor(context: Context, key: string, asked: Want): Begin {
  const warned = new Set<string>();
  const warn = (reason: string): void => {
    if (!warned.has(reason)) context.emit({ type: 'warning', key, reason });
    warned.add(reason);
  };
  const checks = new Map<SandboxConfig, Promise<HostCheck>>();
  return (known) => {
    const config = resolveConfig(context, key, asked, known);
    const check = (): Promise<HostCheck> => {
      const checked = checks.get(config) ?? checkHost(context, config, warn);
      checks.set(config, checked);
      return checked;
    };
    return { context, key, want: { ...asked, config }, known, warn, checkHost: check };
  };
}
