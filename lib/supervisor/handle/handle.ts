import type { Readable, Writable } from 'node:stream';
import type { ExecOptions, Job, Sandbox, SpawnOptions, StartOptions } from '../../contract/api.js';
import type { CodeContexts, CodeResult, RunCodeOptions } from '../../contract/code.js';
import type { Files, UserOption } from '../../contract/files.js';
import type { Ports } from '../../contract/ports.js';
import type { SandboxProcess } from '../../contract/processes.js';
import type { Project } from '../../contract/project.js';
import type {
  DestroyReport,
  ExecResult,
  LifecycleReport,
  RestoreReport,
  SandboxInspection,
} from '../../contract/results.js';
import type { KeySettings } from '../../contract/settings.js';
import type { SharedProcesses } from '../../contract/shared.js';
import type { ArchiveReport, Snapshot } from '../../contract/snapshots.js';
import type { JobSummary } from '../../link/jobs.js';
import * as call from '../../options/call.js';
import { pythonCode, runCodeOptions } from '../../options/code.js';
import { interruptOptions, startOptions } from '../../options/process.js';
import { codeContextsOf } from '../code/contexts.js';
import { runCode } from '../code/run-code.js';
import { filesOf, readWholeFile, writeWholeFile } from '../files/calls.js';
import { inSandbox, type Reach } from '../key/reach.js';
import type { KeyWorker } from '../key/worker.js';
import { portsOf } from '../ports/calls.js';
import { projectOf } from '../project/calls.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import type { Access } from '../settings/want.js';
import type { Context } from '../shared/context.js';
import * as snapshots from '../snapshots/calls.js';
import { exportKey } from '../snapshots/export.js';
import { fork } from '../snapshots/fork.js';
import { importKey } from '../snapshots/import.js';
import { rollback } from '../snapshots/rollback.js';
import { execCommand } from './exec.js';
import { JobHandle, type Look } from './job-handle.js';
import { draftRequest } from './request.js';
import { inspect, interruptEverywhere } from './seeing.js';
import { settingsOf } from './settings.js';
import { setFrozen, sharedOf } from './shared.js';
import { startProcess } from './start.js';
import { traceCommand, traceLifecycle } from './tracing.js';

/** Checks each call's arguments, and hands it to the key's worker before it first awaits, which fixes its order. */
export class SandboxHandle implements Sandbox {
  readonly key: string;
  readonly files: Files;
  readonly ports: Ports;
  readonly project: Project;
  readonly shared: SharedProcesses;
  readonly codeContexts: CodeContexts;
  readonly #reach: Reach;
  readonly #context: Context;
  readonly #access: Access;
  readonly #config: SandboxConfig;
  readonly #worker: () => KeyWorker;

  constructor(reach: Reach) {
    const { context, key, access, worker } = reach;
    this.#reach = reach;
    this.files = filesOf(reach);
    this.ports = portsOf(reach);
    this.project = projectOf(reach);
    this.shared = sharedOf(reach);
    this.codeContexts = codeContextsOf(
      reach,
      () => this.#listAccess(),
      (options) => draftRequest(reach, '', options).complete,
    );
    this.key = key;
    this.#context = context;
    this.#access = access;
    this.#config = access.config;
    this.#worker = worker;
  }

  async exec(command: string, options?: ExecOptions): Promise<ExecResult> {
    const given = call.execOptions(options, 'options');
    const draft = draftRequest(this.#reach, command, given);
    const summarize = ({ stdout: _, stderr: __, cwd: ___, ...summary }: ExecResult): object => summary;
    return traceCommand(this.#reach, 'exec', draft.request, summarize, () => execCommand(this.#reach, draft, given));
  }

  async runCode(code: string, options?: RunCodeOptions): Promise<CodeResult> {
    const [cell, given] = [pythonCode(code, 'code'), runCodeOptions(options, 'options')];
    const { request, complete } = draftRequest(this.#reach, '', given);
    const summarize = ({ outcome, limit, durationMs }: CodeResult): object => ({ outcome, limit, durationMs });
    const run = () => runCode(this.#reach, cell, complete, given);
    return traceCommand(this.#reach, 'runCode', { ...request, command: cell }, summarize, run);
  }

  async spawn(command: string, options?: SpawnOptions): Promise<Job> {
    const draft = draftRequest(this.#reach, command, call.spawnOptions(options, 'options'));
    const job = await traceCommand(
      this.#reach,
      'spawn',
      draft.request,
      ({ id }: JobSummary) => ({ id }),
      () => inSandbox(this.#reach, (held, signal) => held.link.jobs.start(draft.complete(held), signal)),
    );
    return new JobHandle(this.#context, this.#look, job);
  }

  async jobs(): Promise<Job[]> {
    const jobs = await this.#worker().call(this.#listAccess(), ({ link }, signal) => link.jobs.list(signal));
    return (jobs ?? []).map((job) => new JobHandle(this.#context, this.#look, job));
  }

  writeFile(path: string, data: string | Uint8Array, options?: UserOption & { mode?: number }): Promise<void> {
    return writeWholeFile(this.#reach, path, data, options);
  }

  readFile(path: string, options?: UserOption): Promise<Buffer> {
    return readWholeFile(this.#reach, path, options);
  }

  async start(command: string, options?: StartOptions): Promise<SandboxProcess> {
    const given = startOptions(options, 'options');
    const draft = draftRequest(this.#reach, command, given);
    return traceCommand(
      this.#reach,
      'start',
      draft.request,
      () => undefined,
      () => startProcess(this.#reach, draft, given),
    );
  }

  async settings(): Promise<KeySettings> {
    return settingsOf(this.#reach);
  }

  async inspect(): Promise<SandboxInspection> {
    return inspect(this.#reach);
  }

  prewarm(): Promise<void> {
    return traceLifecycle(this.#reach, 'prewarm', () => this.#worker().prewarm(this.#access));
  }

  async interrupt(options?: { everywhere?: boolean }): Promise<LifecycleReport> {
    const { everywhere } = interruptOptions(options, 'options');
    const interrupt = () => (everywhere ? interruptEverywhere(this.#reach) : this.#worker().interrupt());
    return traceLifecycle(this.#reach, 'interrupt', interrupt);
  }

  freeze(): Promise<void> {
    return setFrozen(this.#reach, true);
  }

  thaw(): Promise<void> {
    return setFrozen(this.#reach, false);
  }

  endTurn(): Promise<LifecycleReport> {
    return traceLifecycle(this.#reach, 'endTurn', () => this.#worker().leave('endTurn'));
  }

  release(): Promise<LifecycleReport> {
    return traceLifecycle(this.#reach, 'release', () => this.#worker().leave('release'));
  }

  stop(): Promise<LifecycleReport> {
    return traceLifecycle(this.#reach, 'stop', () => this.#worker().stop('stop'));
  }

  reset(): Promise<LifecycleReport> {
    return traceLifecycle(this.#reach, 'reset', () => this.#worker().stop('reset'));
  }

  async restore(options?: { id?: string }): Promise<RestoreReport> {
    const { id } = call.restoreOptions(options, 'options');
    return traceLifecycle(this.#reach, 'restore', () => this.#worker().restore({ id, image: this.#config.spec.image }));
  }

  snapshot(options?: { name?: string }): Promise<Snapshot> {
    return traceLifecycle(this.#reach, 'snapshot', () => snapshots.take(this.#reach, options));
  }

  snapshots(): Promise<Snapshot[]> {
    return snapshots.list(this.#reach);
  }

  deleteSnapshot(idOrName: string): Promise<void> {
    return traceLifecycle(this.#reach, 'deleteSnapshot', () => snapshots.remove(this.#reach, idOrName));
  }

  rollback(idOrName: string): Promise<LifecycleReport> {
    return traceLifecycle(this.#reach, 'rollback', () => rollback(this.#reach, idOrName));
  }

  async fork(key: string, options?: { from?: string; keepAs?: string }): Promise<Sandbox> {
    const forking = () => fork(this.#reach, key, options);
    return new SandboxHandle(await traceLifecycle(this.#reach, 'fork', forking, () => ({ key })));
  }

  export(fileOrStream: string | Writable): Promise<ArchiveReport> {
    return traceLifecycle(this.#reach, 'export', () => exportKey(this.#reach, fileOrStream));
  }

  import(fileOrStream: string | Readable): Promise<ArchiveReport> {
    return traceLifecycle(this.#reach, 'import', () => importKey(this.#reach, fileOrStream));
  }

  destroy(): Promise<DestroyReport> {
    return traceLifecycle(this.#reach, 'destroy', () => this.#worker().destroy());
  }

  /** Jobs can be seen and killed whatever the container's settings: that is how a conflict over them is ended. */
  #lookAccess(ifAbsent: 'refuse' | 'leave'): Access {
    return { ...this.#access, settings: 'as-they-are', ifAbsent, purpose: 'look' };
  }

  #listAccess(): Access {
    return this.#lookAccess(this.#access.ifAbsent === 'refuse' ? 'refuse' : 'leave');
  }

  readonly #look: Look = async (task) =>
    this.#worker().call(this.#lookAccess('leave'), ({ link }, signal) => task(link, signal));
}
