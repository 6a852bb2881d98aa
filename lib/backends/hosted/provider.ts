// What a hosted service's own code gives. It runs in the SDK's thread, so all that crosses here is plain data.
import type { Container, CreateRequest, Labels } from '../../contract/backend.js';
import type { Spec } from '../../contract/spec.js';

/** A key's files at the service. */
export interface Storage {
  name: string;
  /** The id of the volume that it was first mounted from. With another, the files are not there. */
  volumeId?: string | undefined;
}

export interface Order
  extends Pick<CreateRequest, 'name' | 'labels' | 'env' | 'keeper' | 'isProxied' | 'removeOnExit'>,
    Pick<Spec, 'image' | 'cpus' | 'memoryMb' | 'hasAutoMemory' | 'network'> {
  storage: Storage | undefined;
}

export interface Created {
  container: Container;
  volumeId: string | undefined;
}

export type OnBytes = (bytes: Buffer) => void;

/** The service's own stream to a process. Each `send` arrives whole or not at all. */
export interface Channel {
  send(bytes: Buffer): void;
  /** Never rejects. */
  ended: Promise<'exited' | 'dropped'>;
  /** Sends what is waiting first. Never rejects. */
  close(): Promise<void>;
  /** Another stream to the same process; undefined if that has ended. */
  reattach?(onBytes: OnBytes, signal: AbortSignal): Promise<Channel | undefined>;
}

/** The ways into one running sandbox. */
export interface Access {
  /** Shell code that gives what `open` starts the sandbox's own variables, if it lacks them. */
  readonly preamble: string;
  /** Starts one line of shell code. */
  open(line: string, onBytes: OnBytes, signal: AbortSignal): Promise<Channel>;
  /** For a short script that may be repeated. Gives the start of what it printed. */
  run(script: string, signal: AbortSignal): Promise<string>;
  put(path: string, bytes: Buffer, signal: AbortSignal): Promise<void>;
  release(): void;
}

export interface Provider {
  /** The account's keys, to be hidden in errors. */
  readonly secrets: readonly string[];
  /** It may lag behind, and may name more than have these labels. */
  idsOf(labels: Labels, signal: AbortSignal): Promise<string[]>;
  get(id: string, signal: AbortSignal): Promise<Container | undefined>;
  find(name: string, signal: AbortSignal): Promise<Container | undefined>;
  /** A failure leaves nothing behind, unless it is the signal's: the supervisor then looks for what lands. */
  create(order: Order, signal: AbortSignal): Promise<Created | 'conflict'>;
  resume(id: string, signal: AbortSignal): Promise<boolean>;
  /** Resolves once the key's files are in its storage, and the sandbox is gone. */
  remove(id: string, signal: AbortSignal): Promise<void>;
  /** As in `ContainerAnatomy`. */
  createdAt(id: string, signal: AbortSignal): Promise<number>;
  /** Undefined if no such sandbox runs. */
  access(name: string, signal: AbortSignal): Promise<Access | undefined>;
  erase(storage: Storage, signal: AbortSignal): Promise<void>;
}
