import { type Command, Option } from 'commander';
import { daytona } from '../backends/daytona/index.js';
import { modal } from '../backends/modal/index.js';
import {
  type Backend,
  createSupervisor,
  type DockerOptions,
  docker,
  kubernetes,
  local,
  podman,
  type SandboxEvent,
  type Supervisor,
  type SupervisorOptions,
} from '../index.js';
import { resolveHostPath } from '../options/mounts.js';
import { invalid } from '../options/schema.js';
import { printNote, printWarning, showProgress } from './output/print.js';
import { retentionFrom } from './retention.js';

const BACKENDS = ['docker', 'podman', 'kubernetes', 'daytona', 'modal', 'local'] as const;

/** Those that have no client to name with --binary. */
const WITHOUT_CLIENT: Readonly<Record<string, (options: object) => Backend>> = { daytona, modal, local };

/** What every command takes. An action gets them, with its own, from `command.optsWithGlobals()`. */
export interface CommonFlags {
  profile?: string;
  stateDir?: string;
  snapshotDir?: string;
  hermes?: boolean;
  backend?: (typeof BACKENDS)[number];
  binary?: string;
  namespace?: string;
  context?: string;
  kubeconfig?: string;
  forget?: boolean;
}

export type Options = SupervisorOptions & { backend: Backend };

export function addCommonOptions(program: Command): Command {
  return program
    .option('--profile <name>', 'the profile of the host whose sandboxes you mean (default: "default")')
    .option('--state-dir <path>', 'its state directory (default: $XDG_STATE_HOME/sandkeeper)')
    .option('--snapshot-dir <path>', 'where its new snapshots go (default: in the state directory)')
    .option('--hermes', "use hermes' configuration, from $HERMES_HOME or ~/.hermes")
    .addOption(new Option('--backend <name>', 'default: Docker, else Podman').choices(BACKENDS))
    .option('--binary <path>', "the engine's client: docker, podman or kubectl")
    .option('--namespace <name>', 'for kubernetes: the namespace')
    .option('--context <name>', 'for kubernetes: the context')
    .option('--kubeconfig <path>', 'for kubernetes: the configuration file');
}

export function jsonOption(): Option {
  return new Option('--json', 'print JSON');
}

const defined = (values: object): object =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));

/** `own` has options for the backend, which it checks itself. */
function chooseBackend(flags: CommonFlags, configured: Backend | undefined, own: object): Backend {
  const { backend: name = configured?.name ?? 'docker', binary, namespace, context, kubeconfig } = flags;
  const { extraArgs, snapCompat } = (configured?.settings ?? {}) as DockerOptions;
  if (extraArgs?.length && (name === 'kubernetes' || name in WITHOUT_CLIENT))
    printWarning(`docker_extra_args is not applied: the backend is ${name}.`);
  if (name === 'kubernetes') return kubernetes({ ...own, ...defined({ binary, namespace, context, kubeconfig }) });
  const [stray] = Object.entries({ namespace, context, kubeconfig }).find(([, value]) => value !== undefined) ?? [];
  if (stray) throw invalid(`--${stray} is for Kubernetes. Add --backend kubernetes.`);
  if (name === configured?.name && binary === undefined && Object.keys(own).length === 0) return configured;
  const make = WITHOUT_CLIENT[name];
  if (make) {
    if (binary !== undefined) throw invalid(`The ${name} backend runs no engine. Drop --binary.`);
    return make(own);
  }
  // Another client must not mean other containers: the configured arguments may be what hardens them.
  return (name === 'podman' ? podman : docker)({ extraArgs, snapCompat, ...own, ...defined({ binary }) });
}

/** The flags, laid over `configured`. No command sweeps unless it is asked to. */
export function supervisorOptions(
  flags: CommonFlags,
  configured: SupervisorOptions = {},
  forBackend: object = {},
): Options {
  return {
    ...configured,
    profile: flags.profile ?? configured.profile,
    stateDir: flags.stateDir ?? configured.stateDir,
    snapshotDir: flags.snapshotDir ?? configured.snapshotDir,
    backend: chooseBackend(flags, configured.backend, forBackend),
    startFrom: flags.forget ? 'defaults' : 'record',
    retention: { ...configured.retention, ...retentionFrom(flags) },
    reaper: false,
    onEvent: showEvent,
  };
}

/** The same, over hermes' configuration if `--hermes` was given. */
export async function loadOptions(flags: CommonFlags, forBackend?: object): Promise<Options> {
  if (!flags.hermes) return supervisorOptions(flags, {}, forBackend);
  const [{ homeOfProfile }, { load }] = await Promise.all([
    import('../hermes/config/home.js'),
    import('../hermes/config/load.js'),
  ]);
  const inContainers = flags.backend !== undefined && flags.backend !== 'local';
  const stateDir = flags.stateDir && resolveHostPath(flags.stateDir);
  const { options, warnings } = await load({ home: homeOfProfile(flags.profile) }, { inContainers, stateDir });
  for (const warning of warnings) printWarning(warning);
  return supervisorOptions(flags, options, forBackend);
}

function showEvent(event: SandboxEvent): void {
  if (event.type === 'warning') printWarning(event.reason);
  else if (event.type === 'denied') printWarning(`${event.reason}.`);
  else if (event.type === 'progress') showProgress(event.reason);
  else if (event.type === 'build') printNote(event.reason);
  else if ((event.type === 'pull' || event.type === 'setup') && event.phase !== 'done') showProgress(event.reason);
  else showProgress();
}

/** Runs the task with a supervisor, and then closes it. */
export async function withSupervisor<T>(
  options: SupervisorOptions,
  task: (supervisor: Supervisor) => Promise<T>,
): Promise<T> {
  const supervisor = createSupervisor(options);
  try {
    return await task(supervisor);
  } finally {
    showProgress();
    for (const { key, reason } of (await supervisor.close()).unfinished) printWarning(`${key}: ${reason}`);
  }
}
