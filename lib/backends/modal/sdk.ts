// The part of the package modal that we use. It is an optional peer, so its own types may not be there.
import type { Labels } from '../../contract/backend.js';

export interface Process {
  stdin: WritableStream<Uint8Array>;
  stdout: ReadableStream<Uint8Array>;
}

export interface Sandbox {
  sandboxId: string;
  /** Null while it has not finished. */
  poll(): Promise<number | null>;
  getTags(): Promise<Labels>;
  exec(
    command: string[],
    params: { mode: 'binary'; stderr: 'ignore'; timeoutMs: number | undefined },
  ): Promise<Process>;
  terminate(params: { wait: true }): Promise<number>;
  /** Closes its connection. */
  detach(): void;
}

export interface App {
  appId: string;
}

export interface Volume {
  volumeId: string;
}

export interface Image {
  dockerfileCommands(commands: string[]): Image;
  build(app: App): Promise<Image>;
}

export interface CreateParams {
  name: string;
  tags: Labels;
  command: string[];
  workdir: string;
  env: Labels;
  volumes: Record<string, Volume>;
  blockNetwork: boolean;
  regions: readonly string[] | undefined;
  timeoutMs: number;
  idleTimeoutMs?: number;
  cpu?: number;
  cpuLimit?: number;
  memoryMiB?: number;
  memoryLimitMiB?: number;
}

export interface Client {
  profile: Readonly<Record<string, unknown>>;
  apps: { fromName(name: string, params: { createIfMissing: boolean }): Promise<App> };
  images: { fromRegistry(name: string): Image };
  volumes: {
    fromName(name: string, params: { createIfMissing: boolean; version: 2 }): Promise<Volume>;
    delete(name: string, params: { allowMissing: true }): Promise<void>;
  };
  sandboxes: {
    create(app: App, image: Image, params: CreateParams): Promise<Sandbox>;
    fromId(id: string): Promise<Sandbox>;
    fromName(app: string, name: string): Promise<Sandbox>;
    list(params: { appId: string; tags: Labels }): AsyncIterable<Sandbox>;
  };
}

export interface Sdk {
  ModalClient: new (params: {
    environment: string | undefined;
    maxThrottleWaitSecs: number;
    logger: Record<'debug' | 'info' | 'warn' | 'error', () => void>;
  }) => Client;
}
