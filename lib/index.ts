export { docker, podman } from './backends/docker/index.js';
export type { DockerOptions } from './backends/docker/options.js';
export { kubernetes } from './backends/kubernetes/index.js';
export type { KubernetesOptions } from './backends/kubernetes/options.js';
export { type LocalOptions, local } from './backends/local/index.js';
export type * from './contract/api.js';
export type * from './contract/backend.js';
export type * from './contract/code.js';
export { type FileErrorReason, SandboxError, type SandboxErrorCode } from './contract/errors.js';
export type { SandboxEvent } from './contract/events.js';
export type * from './contract/files.js';
export type * from './contract/network.js';
export type * from './contract/notes.js';
export type * from './contract/ports.js';
export type * from './contract/processes.js';
export type * from './contract/project.js';
export type {
  CloseReport,
  DestroyReport,
  ExecResult,
  Holder,
  JobLogs,
  JobStatus,
  KeyDiskUse,
  LifecycleReport,
  ProcessInfo,
  ReapAction,
  ReapReport,
  Refusal,
  RestoreReport,
  SandboxInfo,
  SandboxInspection,
  TrashEntry,
} from './contract/results.js';
export type * from './contract/settings.js';
export type * from './contract/shared.js';
export type * from './contract/snapshots.js';
export type {
  Egress,
  EgressOptions,
  EnvValues,
  Lifetime,
  Mount,
  MountOptions,
  Retention,
  SandboxOptions,
  Spec,
} from './contract/spec.js';
export type {
  DataContents,
  DataLocation,
  Entry as StoreEntry,
  KeyRecord,
  ReplacedStorage,
  Scrub,
  SnapshotMark,
  SpareBinding,
  SpareId,
  Store,
  StoreContext,
  StoreNotes,
  StoreSnapshots,
  StoreSpares,
  TrashItem,
  TrashRequest,
  Unlock,
} from './contract/store.js';
export { describeReport } from './policy/describe.js';
export { createSupervisor } from './supervisor/supervisor.js';
