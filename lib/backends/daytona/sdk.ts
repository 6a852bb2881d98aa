// The part of @daytona/sdk that we use. With its 200 packages, it is too heavy to install only for its types.
import type { Labels } from '../../contract/backend.js';

export interface Terminal {
  sendInput(data: Uint8Array): Promise<void>;
  /** With no exit code, only the connection has ended. */
  wait(): Promise<{ exitCode?: number }>;
  isConnected(): boolean;
  disconnect(): Promise<void>;
}

type OnData = { onData(data: Uint8Array): void };

export interface Sandbox {
  id: string;
  name: string;
  labels: Labels;
  state?: string;
  desiredState?: string;
  errorReason?: string;
  recoverable?: boolean;
  createdAt?: string;
  updatedAt?: string;
  networkBlockAll?: boolean;
  /** Each time is in seconds. */
  start(timeout: number): Promise<void>;
  recover(timeout: number): Promise<void>;
  stop(timeout: number, force: boolean): Promise<void>;
  delete(): Promise<void>;
  refreshActivity(): Promise<void>;
  updateNetworkSettings(settings: { networkBlockAll: boolean }): Promise<void>;
  fs: { uploadFile(content: Buffer, path: string): Promise<void> };
  process: {
    executeCommand(command: string, cwd: string, env: undefined, timeout: number): Promise<{ result: string }>;
    createPty(options: OnData & { id: string; cwd: string; envs: Labels }): Promise<Terminal>;
    connectPty(id: string, options: OnData): Promise<Terminal>;
    getPtySessionInfo(id: string): Promise<unknown>;
    killPtySession(id: string): Promise<void>;
  };
}

export interface Volume {
  id: string;
  state: string;
}

export interface Image {
  dockerfileCommands(commands: string[]): Image;
}

/** Each interval is in minutes. */
export interface CreateParams {
  name: string;
  labels: Labels;
  image?: Image;
  user?: string;
  envVars?: Labels;
  resources?: { cpu: number | undefined; memory: number | undefined; disk: number | undefined };
  volumes: { volumeId: string; mountPath: string; subpath: string }[];
  networkBlockAll?: true;
  autoStopInterval: number;
  autoArchiveInterval?: number;
  autoDeleteInterval: number;
}

export interface Client {
  apiKey?: string;
  jwtToken?: string;
  create(params: CreateParams, options: { timeout: number }): Promise<Sandbox>;
  get(idOrName: string): Promise<Sandbox>;
  list(query: { labels: Labels }): AsyncIterable<Sandbox>;
  volume: { get(name: string, create: boolean): Promise<Volume> };
}

export interface Failure extends Error {
  statusCode?: number;
  headers?: Record<string, unknown>;
}

export interface Sdk {
  Daytona: {
    new (config: { target: string | undefined; requestTimeoutMs: number; useDeprecatedPolling: true }): Client;
    createAxiosInstance(timeoutMs?: number): { defaults: { maxContentLength?: number } };
  };
  Image: { base(image: string): Image };
}
