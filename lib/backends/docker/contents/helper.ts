import { randomBytes } from 'node:crypto';
import { basename } from 'node:path';
import type { ExecStream, Labels } from '../../../contract/backend.js';
import type { Finished } from '../../../host/command.js';
import { openStream } from '../../../host/subprocess.js';
import { Capture } from '../../../link/capture.js';
import { intoHelper } from '../../../link/reach/into-helper.js';
import { ASSIST } from '../../../link/reach/programs.js';
import type { Listener } from '../../../link/wire/call.js';
import { AgentFailure, ConnectionLost, type Reply } from '../../../link/wire/reply.js';
import { feed } from '../../../link/wire/streams.js';
import { DEFAULT_SPEC } from '../../../options/sandbox.js';
import { FORMAT } from '../../../policy/format.js';
import { LABEL } from '../../../policy/identity.js';
import { DOOR, RUN_DIRECTORY } from '../../../policy/layout.js';
import { unlessAborted } from '../../../util/abort.js';
import { contained } from '../../../util/contain.js';
import { formatDuration } from '../../../util/durations.js';
import { withDeadline, within } from '../../../util/timing.js';
import type { Client } from '../client.js';
import type { Engine } from '../engine.js';
import { handOver } from '../environment.js';
import type { ExtraArgs } from '../extra-args.js';
import { confinementArgs } from '../hardening.js';
import { identityArgs } from '../identity-args.js';
import { list } from '../inspect.js';
import type { Launch } from '../launch.js';
import { limitArgs } from '../limit-args.js';
import { imageVolumeArgs, managedMountArg } from '../mount-args.js';
import { remove } from '../remove.js';

const REMOVAL_MS = 60_000;
/** How long a caller that has given up waits for the helper to go. */
const CANCEL_MS = 1500;

/** Of the user's flags, those that say how the image's programs run, and as whom on the host. */
const SHARED_FLAGS =
  /^--(runtime|platform|arch|os|variant|userns|[ug]idmap|sub[ug]idname|security-opt|cgroups|cgroup-parent|ulimit)$/;

export const choosesUsers = ({ flags }: ExtraArgs): boolean =>
  flags.some(({ name }) => /^--(userns|[ug]idmap|sub[ug]idname)$/.test(name));

export interface HelperSetting extends Pick<Launch, 'settings' | 'facts' | 'image'> {
  scope: string;
  memoryMb: number;
  /** The host's folder with the agent. Without one that works, the agent is sent. */
  agentFolder: string | undefined;
}

/** One call of the agent, which runs as root. */
export interface HelperTask {
  name?: string;
  /** Default: none. */
  network?: string;
  args: readonly string[];
  call: string;
  request: object;
  input?: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  listener?: Listener;
  timeoutMs: number;
}

export interface Helper {
  name: string;
  reply: Reply;
  /** Lets it end and remove itself. */
  close(): Promise<void>;
}

export class HelperFailure extends Error {
  /** `ended`: the engine or the image refused, or it was killed. `slow`: it ran out of time. The others are the agent's. */
  readonly kind: 'ended' | 'slow' | 'refused' | 'failed';
  readonly result: Finished;

  constructor(kind: HelperFailure['kind'], stderr: string) {
    super(stderr);
    this.kind = kind;
    this.result = { stdout: '', stderr, exitCode: undefined };
  }
}

export function settingOf(launch: Launch): HelperSetting {
  const { labels, spec, agentFolder } = launch.request;
  return { ...launch, scope: labels[LABEL.scope] ?? '', memoryMb: spec.memoryMb, agentFolder };
}

const newName = (): string => `sandkeeper-helper-${randomBytes(8).toString('hex')}`;

/** What lets a sweep find a helper and its volumes: an engine that stops half way through `--rm` leaves either. */
function traceArgs({ image, facts, scope }: HelperSetting, name: string): string[] {
  const ofVolumes = { [LABEL.managed]: '1', [LABEL.format]: String(FORMAT), [LABEL.scope]: scope, [LABEL.id]: name };
  return [...identityArgs(name, { [LABEL.helper]: scope }, image), ...imageVolumeArgs(image.volumes, ofVolumes, facts)];
}

function helperArgs(setting: HelperSetting, name: string, args: readonly string[]): string[] {
  const { settings, facts, image, memoryMb, agentFolder } = setting;
  const { flags, words } = settings.extraArgs;
  return [
    ...['container', 'run', '--rm', '--interactive', '--pull=never', '--no-healthcheck', '--log-driver=none'],
    ...['--user=0:0', '--workdir=/', '--entrypoint=/bin/sh', '--cap-drop=ALL'],
    ...['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID'].map((capability) => `--cap-add=${capability}`),
    ...confinementArgs(setting),
    ...limitArgs({ ...DEFAULT_SPEC, memoryMb }, facts, settings.extraArgs),
    ...flags.filter((flag) => SHARED_FLAGS.test(flag.name)).flatMap(({ first, last }) => words.slice(first, last + 1)),
    ...traceArgs(setting, name),
    // No sandbox can write in either, so a helper never runs an agent that one could have changed.
    ...(agentFolder ? [managedMountArg(agentFolder, DOOR, setting, true)] : []),
    `--tmpfs=${RUN_DIRECTORY}:rw,nosuid,exec,size=32m,mode=700`,
    ...[...args, image.id, '-c', ASSIST],
  ];
}

/** The client is left to finish: killed between its create and its start, it would leave the container behind. */
async function hangUp(stream: ExecStream): Promise<void> {
  stream.stdin.end();
  stream.stdout.resume();
  await within(REMOVAL_MS, stream.closed);
  stream.kill();
}

async function attempt(
  { client, route }: Engine,
  setting: HelperSetting,
  { name = newName(), network = 'none', args, call, request, input, listener, timeoutMs }: HelperTask,
  signal: AbortSignal,
): Promise<Helper> {
  signal.throwIfAborted();
  // For a client that injects no proxies.
  const handover = handOver({}, setting.facts.isPodman, client.choice);
  const stream = await openStream(
    client.command(helperArgs(setting, name, [`--network=${network}`, ...args]), handover.env),
  ).catch((error) => {
    handover.dispose();
    throw error;
  });
  void stream.closed.then(contained(handover.dispose));
  const printed = new Capture(8192);
  stream.stderr.on('data', (chunk: Buffer) => printed.push(chunk));
  const close = (): Promise<void> => within(signal.aborted ? CANCEL_MS : Infinity, hangUp(stream));
  const tooSlow = (): Error => new HelperFailure('slow', `it took over ${formatDuration(timeoutMs)}`);
  try {
    const reply = await withDeadline(timeoutMs, tooSlow, signal, async (deadline) => {
      const wire = await intoHelper(stream, (script) => route.exec(name, script, false), printed, deadline);
      if (!wire) throw new ConnectionLost();
      // Nothing is tried again, so the call can't come too late.
      const opened = wire.open(call, request, Number.MAX_SAFE_INTEGER, listener);
      if (input) await unlessAborted(feed(opened, input), deadline);
      return unlessAborted(opened.result, deadline);
    });
    return { name, reply, close };
  } catch (error) {
    const answers = error instanceof AgentFailure || error instanceof ConnectionLost;
    await (answers ? unlessAborted(close(), signal) : within(CANCEL_MS, close()));
    if (error instanceof ConnectionLost) throw new HelperFailure('ended', printed.finish().trim());
    if (error instanceof AgentFailure)
      throw new HelperFailure(error.code === 'refused' ? 'refused' : 'failed', error.message);
    throw error;
  }
}

/** Does a task in a container of an image, with no network. That removes itself when it is closed, or this process dies. */
export function startHelper(
  engine: Engine,
  setting: HelperSetting,
  task: HelperTask,
  signal: AbortSignal,
): Promise<Helper> {
  const { agentFolder } = setting;
  return attempt(engine, setting, task, signal).catch((error) => {
    const hasEnded = error instanceof HelperFailure && error.kind === 'ended';
    if (!hasEnded || !agentFolder || !error.message.includes(basename(agentFolder))) throw error;
    // A remote engine, or one that sees other folders than we do.
    return attempt(engine, { ...setting, agentFolder: undefined }, task, signal);
  });
}

/** Resolves once the helper is gone. */
export async function runHelper(...args: Parameters<typeof startHelper>): Promise<Reply> {
  const { reply, close } = await startHelper(...args);
  await close();
  return reply;
}

/** A helper outlives its work only if its client was killed before it started, or the engine failed to remove it. */
export async function removeLeftoverHelpers(
  client: Client,
  labels: Labels,
  dryRun: boolean,
  signal: AbortSignal,
): Promise<{ id: string; what: string }[]> {
  const scope = labels[LABEL.scope];
  if (scope === undefined) return [];
  const left = (await list(client, { [LABEL.helper]: scope }, signal)).filter(
    ({ state, changedAt = Infinity }) => state !== 'running' && Date.now() - changedAt > 2 * REMOVAL_MS,
  );
  const failed = dryRun ? new Map() : await remove(client, left, false, signal);
  return left.filter(({ id }) => !failed.has(id)).map(({ name }) => ({ id: name, what: `helper container ${name}` }));
}
