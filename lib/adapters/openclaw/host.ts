// The parts of OpenClaw's interface for sandbox backends that we use. Its SDK ships no types for them.

export interface DockerSettings {
  image: string;
  workdir: string;
  network: string;
  readOnlyRoot: boolean;
  tmpfs: string[];
  user?: string;
  env?: Record<string, string>;
  setupCommand?: string;
  pidsLimit?: number;
  memory?: string | number;
  cpus?: number;
  gpus?: string;
  ulimits?: Record<string, string | number | { soft?: number; hard?: number }>;
  seccompProfile?: string;
  apparmorProfile?: string;
  dns?: string[];
  extraHosts?: string[];
  binds?: string[];
  dangerouslyAllowExternalBindSources?: boolean;
  dangerouslyAllowReservedContainerTargets?: boolean;
}

export interface HostMount {
  hostPath: string;
  containerPath: string;
}

export type WorkspaceAccess = 'none' | 'ro' | 'rw';

export interface Scope {
  scopeKey: string;
  workspaceDir: string;
  agentWorkspaceDir: string;
  skillsWorkspaceDir?: string;
  readOnlyResourceMounts?: HostMount[];
  cfg: { workspaceAccess: WorkspaceAccess; docker: DockerSettings };
}

export interface ExecRequest {
  command: string;
  workdir?: string;
  env: Record<string, string>;
  usePty: boolean;
}

export interface ScriptRequest {
  script: string;
  args?: string[];
  stdin?: Buffer | string;
  allowFailure?: boolean;
  signal?: AbortSignal;
}

export interface ScriptResult {
  stdout: Buffer;
  stderr: Buffer;
  code: number;
}

/** A program for OpenClaw to start on the host. */
export interface ExecSpec {
  argv: string[];
  env: Record<string, string>;
  cwd: string;
  stdinMode: 'pipe-open' | 'pipe-closed';
  finalizeToken: () => Promise<void>;
}

export interface Handle {
  id: string;
  runtimeId: string;
  runtimeLabel: string;
  workdir: string;
  env: Record<string, string> | undefined;
  configLabel: string;
  configLabelKind: 'Image';
  capabilities: { readOnlyResourceMounts: boolean };
  buildExecSpec(request: ExecRequest): Promise<ExecSpec>;
  finalizeExec(ending: { token?: ExecSpec['finalizeToken'] }): Promise<void>;
  runShellCommand(request: ScriptRequest): Promise<ScriptResult>;
}

interface AgentConfig {
  sandbox?: { docker?: { image?: string } };
}

export interface Runtime {
  entry: { containerName: string; image: string };
  config: { agents?: { defaults?: AgentConfig; entries?: Record<string, AgentConfig> } };
  agentId?: string;
}

export interface Registration {
  factory(scope: Scope): Promise<Handle>;
  resolveWorkdir(scope: Pick<Scope, 'cfg'>): string;
  capabilities: Handle['capabilities'];
  manager: {
    describeRuntime(
      runtime: Runtime,
    ): Promise<{ running: boolean; actualConfigLabel: string; configLabelMatch: boolean }>;
    removeRuntime(runtime: Runtime): Promise<void>;
  };
}
