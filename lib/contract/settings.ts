import type { MountOptions, SandboxOptions } from './spec.js';

/** A credential of the network rules, without its value. */
export interface CredentialName {
  host: string;
  header: string;
  /** The host's variable that holds the value, where one does. */
  variable?: string;
}

/** The sandbox options that were said for a key. In place of each secret it has only a name. */
export interface KeySettings extends Omit<SandboxOptions, 'network' | 'mounts' | 'env' | 'egress'> {
  network?:
    | 'public'
    | boolean
    | { allow: string[]; deny: string[]; credentials: CredentialName[]; publicOnly?: boolean };
  mounts?: Required<MountOptions>[];
  env?: string[];
  /** The URLs have no user or password. */
  egress?: {
    proxyUrl: string;
    httpProxyUrl: string;
    caCertPath: string;
    tokens: string[];
    enforce: boolean;
    hostAddress?: string;
  };
}

/** What a key's record holds of its sandbox's settings. A store keeps it as it is, as JSON. */
export interface Remembered {
  settings: KeySettings;
  /** The settings that a loader of configuration chose as its defaults, each with that loader's name. */
  choosers?: Record<string, string>;
  /** Settings that an older release gave the key, whose values nothing shows. */
  unknown?: string[];
  /** A salted hash of each of the backend's own settings that is in use. Their values may hold secrets. */
  backend?: Record<string, string>;
}
