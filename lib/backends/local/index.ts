import { mkdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Backend, Container, Labels } from '../../contract/backend.js';
import { messageOf, SandboxError } from '../../contract/errors.js';
import type { SandboxOptions, Spec } from '../../contract/spec.js';
import { runSync } from '../../host/blocking.js';
import type { Command } from '../../host/command.js';
import { openStream, run, startDaemon } from '../../host/subprocess.js';
import { resolveHostPath } from '../../options/mounts.js';
import { fields, text } from '../../options/schema.js';
import { LABEL } from '../../policy/identity.js';
import { withDeadline } from '../../util/timing.js';
import { deleteCommand, execCommand, killCommand, mainCommand, runFolderOf } from './commands.js';
import { type LocalSandbox, Registry } from './registry.js';

const STEP_MS = 60_000;

export interface LocalOptions {
  /** Where it keeps what an engine would. Default: a private folder in the system's temporary one. */
  directory?: string;
}

function checkSpec(spec: Spec, given: SandboxOptions): string[] {
  const promises = { image: given.image, entrypoint: spec.entrypoint === 'image', cwd: spec.cwd === 'image' };
  const refused = Object.entries(promises).flatMap(([name, isSet]) => (isSet ? [name] : []));
  if (refused.length === 0) return [];
  throw new SandboxError(
    'UNSUPPORTED',
    `local() runs commands on this machine with no image, so it can't honour ${refused.join(', ')}. Drop that, or use docker().`,
  );
}

async function runStep(command: Command, signal: AbortSignal): Promise<void> {
  const tooSlow = (): Error => new SandboxError('ENGINE_UNAVAILABLE', 'It took over a minute.');
  const { exitCode, stderr } = await withDeadline(STEP_MS, tooSlow, signal, (deadline) => run(command, deadline));
  if (exitCode !== 0) throw new Error(stderr.slice(0, 300).trim() || 'some of its processes could not be ended');
}

async function start(registry: Registry, sandbox: LocalSandbox): Promise<void> {
  rmSync(runFolderOf(sandbox), { recursive: true, force: true });
  mkdirSync(runFolderOf(sandbox));
  await startDaemon(mainCommand(sandbox, await registry.placeAgent()), (pid) => registry.noteMain(sandbox, pid));
}

/** The commands that remove a sandbox. The second is known only once the first has succeeded. */
function* removal(registry: Registry, sandbox: LocalSandbox): Iterable<Command> {
  const kill = killCommand(sandbox, registry.agent);
  if (kill) yield kill;
  yield deleteCommand(registry.retire(sandbox));
}

async function removeOne(registry: Registry, container: Container, force: boolean, signal: AbortSignal): Promise<void> {
  const sandbox = registry.find(container.name);
  if (sandbox?.id !== container.id) return;
  if (sandbox.state === 'running' && !force) throw new Error('it is running');
  if (sandbox.main) await registry.placeAgent();
  for (const command of removal(registry, sandbox)) await runStep(command, signal);
}

async function resume(registry: Registry, { name, id }: Container, signal: AbortSignal): Promise<boolean> {
  const sandbox = registry.find(name);
  if (sandbox?.id !== id) return false;
  if (sandbox.state === 'running') return true;
  // A main process that was killed has ended nothing.
  const kill = killCommand(sandbox, await registry.placeAgent());
  try {
    if (kill) await runStep(kill, signal);
  } catch {
    return false;
  }
  await start(registry, sandbox);
  return true;
}

function removeSync(registry: Registry, selectors: readonly Labels[], timeoutMs: number): boolean {
  const deadline = performance.now() + timeoutMs;
  const isRemoved = (sandbox: LocalSandbox): boolean => {
    for (const command of removal(registry, sandbox)) {
      if (runSync(command, deadline - performance.now()).exitCode !== 0) return false;
    }
    return true;
  };
  try {
    return !selectors.flatMap((labels) => registry.list(labels).map(isRemoved)).includes(false);
  } catch {
    return false;
  }
}

const asContainer = ({ id, name, state, labels, changedAt }: LocalSandbox): Container => ({
  id,
  name,
  state,
  labels,
  changedAt,
});

/** Runs commands as processes of the host, in the key's own folder, with no isolation at all. Linux only. */
export function local(options?: LocalOptions): Backend {
  const { directory } = fields({ directory: text })(options, 'local()');
  const registry = new Registry(resolveHostPath(directory ?? join(tmpdir(), `sandkeeper-local-${process.getuid?.()}`)));
  return {
    name: 'local',
    capabilities: { isolation: false, resume: true, execAsRoot: false, honours: [] },
    settings: {},
    checkSpec,
    list: async (labels) => registry.list(labels).map(asContainer),
    async find(name) {
      const sandbox = registry.find(name);
      return sandbox && asContainer(sandbox);
    },
    async create({ name, labels, env, keeper, removeOnExit, data }, signal) {
      const sandbox = registry.add(name, { labels, env, keeper, removeOnExit }, data?.source);
      if (!sandbox) return 'conflict';
      try {
        await start(registry, sandbox);
      } catch (error) {
        await removeOne(registry, sandbox, true, signal);
        throw error;
      }
      return { ...asContainer(sandbox), state: 'running' };
    },
    exec: async (name, script) =>
      openStream(execCommand(registry.find(name), await registry.placeAgent(), script), { onlyHangUp: true }),
    resume: (container, signal) => resume(registry, container, signal),
    async remove(containers, force, signal) {
      const failures = new Map<string, string>();
      for (const container of containers) {
        await removeOne(registry, container, force, signal).catch((error) =>
          failures.set(container.id, messageOf(error)),
        );
      }
      return failures;
    },
    removeSync: (selectors, timeoutMs) => removeSync(registry, selectors, timeoutMs),
    async removeLeftovers(labels, dryRun, signal) {
      const retired = registry.listRetired(labels[LABEL.scope]);
      for (const { path } of dryRun ? [] : retired) await runStep(deleteCommand(path), signal);
      return retired.map(({ id, path }) => ({ id, what: `folder ${path}` }));
    },
    async diagnose() {
      registry.list({});
      const fix = 'For commands that you do not trust, use Docker, Podman or Kubernetes.';
      return [
        { check: 'engine', status: 'warning', detail: 'local: commands run on this machine, with no isolation', fix },
      ];
    },
  };
}
