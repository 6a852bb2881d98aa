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

/** A call of `unpack` in a helper, which makes the base of some forks. */
export interface Unpacking extends Pick<Conversion, 'scope' | 'agentFolder'> {
  image: string;
  /** An empty folder of the host. It is given one for each part, named for its position. */
  folder: string;
  partCount: number;
  keepsReserve: boolean;
  chunks: AsyncIterable<Buffer>;
}

/** What the Docker backend can do with folders of the state directory. It is no part of a backend's contract. */
export interface HostTrees {
  convert?(conversion: Conversion, signal: AbortSignal): Promise<Reply>;
  /** Whether the engine may be able to lay a key's folders over a base. */
  mayLayer?(signal: AbortSignal): Promise<boolean>;
  /** False if it turns out that it can't. */
  unpack?(unpacking: Unpacking, signal: AbortSignal): Promise<boolean>;
}
