import type { Backend, Container, ExecStream } from '../../contract/backend.js';
import type { Spec } from '../../contract/spec.js';
import { Commands } from '../../link/command.js';
import { FileLink } from '../../link/files/files.js';
import { Guests } from '../../link/guests.js';
import { Jobs } from '../../link/jobs.js';
import { Line, type LineOptions } from '../../link/line.js';
import { Looks } from '../../link/looks.js';
import { Unreachable } from '../../link/not-begun.js';
import { PortLink } from '../../link/ports/ports.js';
import { startProcess } from '../../link/process.js';
import { ProjectLink } from '../../link/project.js';
import { joinWithMountsProgram } from '../../link/reach/programs.js';
import { RefusalWatch } from '../../link/refusal-watch.js';
import type { Request } from '../../link/request.js';
import { SharedLink } from '../../link/shared.js';
import { SnapshotLink } from '../../link/snapshots.js';
import { FORMAT } from '../../policy/format.js';
import { settingsInUse } from '../../policy/guesses.js';
import { isUp, LABEL } from '../../policy/identity.js';
import { foldersToOwn } from '../../policy/layout.js';
import { graceSecondsOf, OWNER_GRACE_SECONDS } from '../../policy/lifecycle.js';
import { hasKind } from '../../policy/network-kind.js';
import type { Context } from '../shared/context.js';
import { type Link, type LinkOpener, type LinkUser, OPEN_LINK } from '../shared/link.js';
import { prepareContainer, readProfile, setGuard } from './prepare.js';

/** What a container must answer with: its format, and which creation it came from. */
export function signatureOf(creation: string, format = String(FORMAT)): string {
  return `${format}.${creation}`;
}

const signatureIn = ({ labels }: Container): string => signatureOf(labels[LABEL.creation] ?? '', labels[LABEL.format]);

/** An exec runs the sandbox's own shell, so a container that has been restarted behind our back gets its fence first. */
async function execWithinWalls(
  { backend, containers, signal }: Context,
  name: string,
  needsFence: boolean,
  ...exec: [script: string, options?: { asRoot: boolean }]
): Promise<ExecStream> {
  const now = needsFence && backend.walls ? await containers.find(name, signal) : undefined;
  // Someone could start it between our look and the exec.
  if (now && !isUp(now) && hasKind(now, 'fenced')) throw new Unreachable('it is not running');
  if (now?.state === 'running') await containers.restoreWalls(now, signal);
  return backend.exec(name, ...exec);
}

export async function wayInto(context: Context, container: Container): Promise<LineOptions> {
  const exec: LineOptions['exec'] = (script) =>
    execWithinWalls(context, container.name, hasKind(container, 'fenced'), script);
  return { exec, container: signatureIn(container), ...(await context.containers.doors?.of(container)) };
}

function refusalOfUsers({ name, capabilities }: Backend, hasOwnUser: boolean): string | undefined {
  if (!capabilities.isolation)
    return `The ${name} backend runs everything as this process's user. Drop the call's user.`;
  return hasOwnUser
    ? "The sandbox's own user option is set, so no call may name a user. Drop one of the two."
    : undefined;
}

/** Opens a link to a container. Given only a name, it takes whichever container has it. A spare has no key. */
export async function connect(
  context: Context,
  forKey: LinkUser | undefined,
  target: Container | string,
  spec: Pick<Spec, 'pids' | 'mounts' | 'user'>,
  signal: AbortSignal,
): Promise<Link> {
  const { backend, containers, emit } = context;
  let [name, key] = [typeof target === 'string' ? target : target.name, forKey?.key];
  const standIn = (backend as LinkOpener)[OPEN_LINK]?.(name, signal);
  if (standIn) return standIn;
  const onStall = async (): Promise<boolean> => {
    const container = await containers.find(name, context.signal);
    if (container?.state !== 'paused') return container?.state === 'running';
    if (!(await containers.resume(container, context.signal))) return false;
    if (key !== undefined) emit({ type: 'resumed', key, container: name, reason: 'it was paused' });
    return true;
  };
  const warn = (reason: string): void => emit({ type: 'warning', key, reason });
  const folders = spec.user === undefined ? foldersToOwn(spec.mounts).map(({ target }) => target) : [];
  const needsFence = typeof target === 'string' || hasKind(target, 'fenced');
  const exec = (script: string) => execWithinWalls(context, name, needsFence, script);
  let isReopening = false;
  const line = new Line({
    join: folders.length > 0 ? joinWithMountsProgram(folders) : undefined,
    ...(typeof target === 'string' ? { container: signatureOf('') } : await wayInto(context, target)),
    async exec(script) {
      // It has no gate, and may have been started anew. Attaching again is what fences it.
      if (isReopening && typeof target !== 'string' && containers.isRetrofitted(target))
        throw new Unreachable('it stopped answering');
      return exec(script);
    },
    grace: forKey ? graceSecondsOf(forKey.retention) : OWNER_GRACE_SECONDS,
    onStall,
    warn,
  });
  const greeting = await line.connect(signal);
  isReopening = true;
  const refusalWatch = new RefusalWatch(line);
  let hasOwnUser = typeof target === 'string' || settingsInUse(target).includes('user');
  const commands = new Commands(line, spec.pids);
  const execAsRoot = (script: string) => execWithinWalls(context, name, needsFence, script, { asRoot: true });
  const guests = new Guests(line, {
    ...{ container: greeting.container, onStall, warn },
    exec: backend.capabilities.execAsRoot ? execAsRoot : exec,
    refusal: () => refusalOfUsers(backend, hasOwnUser),
  });
  line.lineFor = (user, either) => guests.lineFor(user, either);
  let variables: Request['env'];
  const withOurs = (request: Request): Request => ({ ...request, env: { ...variables, ...request.env } });
  return {
    files: new FileLink(line, () => name),
    jobs: new Jobs(line),
    looks: new Looks(line),
    ports: new PortLink(line),
    project: new ProjectLink(line),
    shared: new SharedLink(line),
    snapshots: new SnapshotLink(line, () => backend.capabilities.execAsRoot && !hasOwnUser),
    get isClosed() {
      return line.isClosed;
    },
    get isConnected() {
      return line.isConnected;
    },
    leadsTo: (container) => greeting.container === signatureIn(container),
    assign(user, newName) {
      [name, key] = [newName, user.key];
      void line.setGrace(graceSecondsOf(user.retention));
    },
    onLost(listener) {
      line.onLost = listener;
    },
    prepare(preparation, either) {
      // The caller may be one that takes the container as it is, and knows nothing of its settings.
      hasOwnUser = settingsInUse(preparation.container).includes('user');
      const asRoot = backend.capabilities.execAsRoot ? execAsRoot : undefined;
      return prepareContainer(line, greeting, asRoot, preparation, either);
    },
    setGuard: (...args) => setGuard(line, ...args),
    readProfile: (start, signal) => readProfile(line, start, signal),
    installTrust: async (trust, signal) => void (await line.ask('trust', trust, signal, { isRepeatable: true })),
    setVariables(ours) {
      variables = ours;
    },
    watchRefusals: (listener, signal) => refusalWatch.ensure(listener, signal),
    run: (run) => commands.run({ ...run, request: withOurs(run.request) }),
    startProcess: (request, ...args) => startProcess(line, withOurs(request), ...args),
    ping: () => line.ping(),
    isReachable: () => line.isReachable(),
    close: (grace) => line.close(grace),
    destroy: () => line.destroy(),
  };
}

/** The link of one attempt to attach: opened once, used for each look at the container, and dropped unless it is kept. */
export class Connector {
  readonly #connect: (target: Container | string) => Promise<Link>;
  #link: Link | undefined;

  constructor(context: Context, forKey: LinkUser, spec: Spec, signal: AbortSignal) {
    this.#connect = (target) => connect(context, forKey, target, spec, signal);
  }

  async openByName(name: string): Promise<void> {
    this.#link = await this.#connect(name);
  }

  async open(container: Container): Promise<Link> {
    if (this.#link?.leadsTo(container)) return this.#link;
    this.drop();
    this.#link = await this.#connect(container);
    return this.#link;
  }

  keep(): void {
    this.#link = undefined;
  }

  drop(): void {
    this.#link?.destroy();
    this.#link = undefined;
  }
}
