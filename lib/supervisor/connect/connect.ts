import type { Container } from '../../contract/backend.js';
import { FORMAT } from '../../policy/format.js';
import { LABEL } from '../../policy/identity.js';
import { graceSecondsOf, OWNER_GRACE_SECONDS } from '../../policy/lifecycle.js';
import type { Greeting } from '../../shell/channel.js';
import { runCommand } from '../../shell/command.js';
import type { Connection } from '../../shell/connection.js';
import { filesOver } from '../../shell/files/index.js';
import { controlJob, endJobs, listJobs, readLogs, startJob } from '../../shell/jobs.js';
import { ChannelPool, type PoolOptions } from '../../shell/pool.js';
import { processesOver } from '../../shell/processes/index.js';
import { relayOver } from '../../shell/relay/index.js';
import type { Request } from '../../shell/request.js';
import { runTerminal } from '../../shell/terminal.js';
import { installTrust } from '../../shell/trust.js';
import type { Context } from '../shared/context.js';
import { type Link, type LinkOpener, type LinkUser, OPEN_LINK } from '../shared/link.js';
import { prepareContainer, refuseEmptyMounts } from './prepare.js';

/** What a container must answer with: its format, and which creation it came from. */
export function signatureOf(creation: string, format = String(FORMAT)): string {
  return `${format}.${creation}`;
}

const signatureIn = ({ labels }: Container): string => signatureOf(labels[LABEL.creation] ?? '', labels[LABEL.format]);

/** Opens the first channel to a container. Given only a name, it takes whichever container has it. A spare has no key. */
export async function connect(
  context: Context,
  forKey: LinkUser | undefined,
  target: Container | string,
  pids: number,
  signal: AbortSignal,
): Promise<Link> {
  const { backend, emit, settings } = context;
  const name = typeof target === 'string' ? target : target.name;
  const standIn = (settings.backend as LinkOpener | undefined)?.[OPEN_LINK]?.(name, signal);
  if (standIn) return standIn;
  const user = { key: forKey?.key };
  const options: PoolOptions = {
    backend,
    name,
    container: typeof target === 'string' ? signatureOf('') : signatureIn(target),
    grace: forKey ? graceSecondsOf(forKey.retention) : OWNER_GRACE_SECONDS,
    pids,
    async onStall() {
      const container = await context.containers.find(options.name, context.signal);
      if (container?.state !== 'paused') return container?.state === 'running';
      if (!(await context.containers.resume(container, context.signal))) return false;
      if (user.key !== undefined)
        emit({ type: 'resumed', key: user.key, container: options.name, reason: 'it was paused' });
      return true;
    },
  };
  const pool = new ChannelPool(options);
  const connection: Connection = { backend, name, pool, warn: (reason) => emit({ type: 'warning', ...user, reason }) };
  return linkOver(connection, await pool.connect(signal), ({ key, retention }, newName) => {
    user.key = key;
    connection.name = newName;
    Object.assign(options, { name: newName, grace: graceSecondsOf(retention) });
    void pool.anyChannel()?.ask(`set_grace ${options.grace}`);
  });
}

function linkOver(connection: Connection, greeting: Greeting, assign: Link['assign']): Link {
  const { pool } = connection;
  let variables: Request['env'];
  const withOurs = (request: Request): Request => ({ ...request, env: { ...variables, ...request.env } });
  const processes = processesOver(connection);
  return {
    get isClosed() {
      return pool.isClosed;
    },
    get hasChannel() {
      return pool.anyChannel()?.isOpen === true;
    },
    leadsTo: (container) => greeting.container === signatureIn(container),
    assign,
    onLost(listener) {
      pool.onLost = listener;
    },
    async prepare({ spec, mounts, isNew }, signal) {
      if (isNew && mounts) await refuseEmptyMounts(connection, mounts, signal);
      await prepareContainer({ ...connection, greeting }, spec, mounts, signal);
    },
    installTrust: (...args) => installTrust(connection, ...args),
    setVariables(ours) {
      variables = ours;
    },
    run: (run) => runCommand(connection, { ...run, request: withOurs(run.request) }),
    runTerminal: (request, signal) => runTerminal(connection, withOurs(request), signal),
    ...filesOver(connection),
    ...processes,
    startProcess: (request, ...args) => processes.startProcess(withOurs(request), ...args),
    ...relayOver(connection),
    startJob: (...args) => startJob(connection, ...args),
    listJobs: (...args) => listJobs(connection, ...args),
    controlJob: (...args) => controlJob(connection, ...args),
    readLogs: (...args) => readLogs(connection, ...args),
    endJobs: () => endJobs(pool),
    ping: () => pool.ping(),
    isReachable: () => pool.isReachable(),
    close: (grace) => pool.close(grace),
    destroy: () => pool.destroy(),
  };
}

/** The link of one attempt to attach: opened once, used for each look at the container, and dropped unless it is kept. */
export class Connector {
  readonly #connect: (target: Container | string) => Promise<Link>;
  #link: Link | undefined;

  constructor(context: Context, forKey: LinkUser, pids: number, signal: AbortSignal) {
    this.#connect = (target) => connect(context, forKey, target, pids, signal);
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
