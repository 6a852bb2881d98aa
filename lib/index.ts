export type { ExecOptions, Job, Sandbox, SpawnOptions, Supervisor, SupervisorOptions } from './api.js';
export type { Backend, Capabilities, Container, CreateRequest, Diagnosis, ExecStream } from './backend.js';
export { docker, podman } from './backends/docker/index.js';
export type { DockerOptions } from './backends/docker/options.js';
export { kubernetes } from './backends/kubernetes/index.js';
export type { KubernetesOptions } from './backends/kubernetes/options.js';
export { type LocalOptions, local } from './backends/local/index.js';
export { SandboxError, type SandboxErrorCode } from './errors.js';
export type { SandboxEvent } from './events.js';
export { describeReport } from './policy/describe.js';
export type {
  CloseReport,
  ExecResult,
  JobLogs,
  JobStatus,
  LifecycleReport,
  ReapAction,
  ReapReport,
  RestoreReport,
  SandboxInfo,
} from './results.js';
export type { EgressOptions, Lifetime, MountOptions, Retention, SandboxOptions } from './spec.js';
export type { Store } from './store.js';
export { createSupervisor } from './supervisor/supervisor.js';
