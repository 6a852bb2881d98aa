import type { Listener } from './wire/call.js';
import type { Reply } from './wire/reply.js';

/** A call of `convert` in a helper, which reads a snapshot that 0.2.0 took. */
export interface Conversion {
  scope: string;
  agentFolder: string | undefined;
  /** The first of these that the engine has is used. */
  images: readonly string[];
  /** A folder of the host, for the helper to have on CONVERTED. */
  mount: string;
  hasOwnUsers: boolean;
  request: object;
  input: Buffer;
  listener: Listener;
}

export const CONVERTED = '/.sandkeeper-trees';

/** Only Docker and Podman had such snapshots, so this is no part of a backend's contract. */
export interface Converter {
  convert?(conversion: Conversion, signal: AbortSignal): Promise<Reply>;
}
