// What passes between the host's thread and the SDK's.
import type { SandboxErrorCode } from '../../contract/errors.js';
import type { HostedSettings } from './options.js';
import type { CALLS, Scene } from './service.js';

type Calls = typeof CALLS;

export type CallName = keyof Calls;
export type ArgumentsOf<N extends CallName> = Parameters<Calls[N]> extends [Scene, ...infer Rest] ? Rest : never;
export type ResultOf<N extends CallName> = Awaited<ReturnType<Calls[N]>>;

export type Call = <N extends CallName>(name: N, args: ArgumentsOf<N>, signal?: AbortSignal) => Promise<ResultOf<N>>;

/** Who is asking. */
export interface Caller {
  settings: HostedSettings;
  folder: string | undefined;
}

export interface Question extends Caller {
  id: number;
  name: CallName;
  args: unknown[];
  /** For a caller that can't take a message. It gets 1 if the result is true, and otherwise 2. */
  flag?: Int32Array;
}

export type Request = Question | { abort: number };

export type Answer = { id: number } & ({ value: unknown } | { code: SandboxErrorCode; message: string });
