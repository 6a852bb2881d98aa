import type { Duplex } from 'node:stream';
import { SandboxError } from '../../contract/errors.js';
import type { Endpoint } from '../../policy/network-rules.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { deferred, withDeadline } from '../../util/timing.js';
import type { Line } from '../line.js';
import { Unreachable } from '../not-begun.js';
import { endpointIn } from '../refusal-watch.js';
import type { Call, Listener } from '../wire/call.js';
import { AgentFailure, ConnectionLost, countIn, type Reply, textIn } from '../wire/reply.js';
import { PortSocket, wayClosed } from './socket.js';

/** Connections that the host opens, and that the sandbox does. The agent keeps to the second by itself. */
export const MAX_OPENED = 512;
const MAX_ACCEPTED = 256;
/** Past this, the agent is not ending the calls that we have closed, or it makes clients up. */
const MAX_CALLS = 2 * (MAX_OPENED + MAX_ACCEPTED);
/** What the connections share. So a few have wide windows, and hundreds hold little memory. */
const SHARED_WINDOW_BYTES = 8 * 1024 * 1024;
const MAX_ANSWERING = 256;
const ANSWER_MS = 60_000;

/** A port of the sandbox that we serve. It lasts as long as the connection to the agent. */
export interface Served {
  readonly isOpen: boolean;
  /** Never rejects. */
  readonly ended: Promise<unknown>;
}

/** `target` is where a client that knows of no proxy wants to go. */
export type Accept = (socket: Duplex, target?: Endpoint) => void;

/** What the agent asks of the host, as the sandbox's name server. */
export interface Names {
  /** With none, there is no such name. */
  portsOf(name: string): number[];
  warn(problem: string): void;
}

const tooMany = (): SandboxError =>
  new SandboxError('LIMIT_REACHED', 'The sandbox has no room for another connection. Close some.');

const noAnswer = (): SandboxError =>
  new SandboxError('PORT_ERROR', 'A port of the sandbox did not answer for a minute. Check that it is not overloaded.');

function explain(error: unknown, port: number): unknown {
  if (error instanceof Unreachable || error instanceof ConnectionLost) return wayClosed(error);
  if (!(error instanceof AgentFailure)) return error;
  if (error.code === 'full') return tooMany();
  const advice = 'Start the server on 127.0.0.1, ::1 or every address, and call ports.wait() first.';
  const message =
    error.code === 'refused'
      ? `Nothing listens on port ${port} in the sandbox. ${advice}`
      : `The sandbox could not use port ${port} of its loopback: ${error.message}.`;
  return new SandboxError('PORT_ERROR', message);
}

/** TCP connections to and from the sandbox's loopback. A socket's failure is an `error`, which needs no listener. */
export class PortLink {
  readonly #line: Line;
  readonly #sockets = { 'port.connect': new Set<Duplex>(), 'port.accept': new Set<Duplex>() };
  readonly #served = new Map<number, Promise<Served | undefined>>();
  #calls = 0;
  #answering = 0;

  constructor(line: Line) {
    this.#line = line;
  }

  /** Throws Unreachable if the agent is, which the other methods don't. An open connection is proof enough. */
  async check(signal: AbortSignal): Promise<void> {
    if (this.#line.isConnected && this.#sockets['port.connect'].size > 0) return;
    await this.#line.begin('knock', {}, {}, signal);
  }

  /** To one address of the loopback. Without one, to 127.0.0.1 or else ::1. */
  async connect(port: number, address?: string): Promise<Duplex> {
    if (this.#sockets['port.connect'].size >= MAX_OPENED || this.#calls >= MAX_CALLS) throw tooMany();
    return this.#open('port.connect', { port, address }).catch((error) => Promise.reject(explain(error, port)));
  }

  /** Whether `connect` would find a server. It makes no connection. */
  isListening(port: number): Promise<boolean> {
    return this.#line.ask('port.probe', { port }, NEVER).then(
      ({ isListening }) => isListening === true,
      (error) => Promise.reject(explain(error, port)),
    );
  }

  /** Binds 127.0.0.1, unless we have that port already. Undefined if another has it. */
  listen(port: number, accept: Accept, names?: Names): Promise<Served | undefined> {
    const bind = (): Promise<Served | undefined> => this.#bind(port, accept, names);
    const served = this.#served.get(port)?.then((last) => (last?.isOpen ? last : bind()), bind) ?? bind();
    this.#served.set(port, served);
    return served;
  }

  async #bind(port: number, accept: Accept, names: Names | undefined): Promise<Served | undefined> {
    const opened = deferred();
    const note = (said: Reply): void => {
      const { event, id, problem } = said;
      if (event === 'opened' && problem) names?.warn(`its name server could not start: ${textIn(problem, 200)}`);
      if (event === 'opened') return void opened.resolve();
      if (event === 'lookup') return void (names && this.#answer(countIn(id), endpointIn(said)?.host, names));
      // One read may bring the ends of all connections, and as many new ones.
      if (this.#sockets['port.accept'].size >= 2 * MAX_ACCEPTED || this.#calls >= MAX_CALLS) throw tooMany();
      this.#open('port.accept', { id: countIn(id) })
        .then((socket) => accept(socket, endpointIn(said)))
        .catch(() => {});
    };
    const call = await this.#line.begin('port.listen', { port, servesNames: names !== undefined }, { note }, NEVER);
    try {
      await inTime(Promise.race([opened.promise, call.result]));
    } catch (error) {
      call.drop();
      if (error instanceof AgentFailure && error.code === 'in-use') return undefined;
      throw explain(error, port);
    }
    let isOpen = true;
    const ended = call.result.catch(() => {}).then(() => (isOpen = false));
    return {
      ended,
      get isOpen() {
        return isOpen && !call.isOver;
      },
    };
  }

  /** Past the limit a lookup gets no answer, and its resolver asks again. */
  #answer(id: number, name: string | undefined, names: Names): void {
    if (this.#answering >= MAX_ANSWERING) return;
    this.#answering++;
    this.#line
      .ask('port.answer', { id, ports: name ? names.portsOf(name) : [] }, NEVER)
      .then(({ portInUse }) => portInUse && names.warn(`a server of its own has port ${countIn(portInUse)}`))
      .catch(() => {})
      .finally(() => this.#answering--);
  }

  async #open(name: 'port.connect' | 'port.accept', request: object): Promise<Duplex> {
    const [socket, { 'port.connect': opened, 'port.accept': accepted }] = [new PortSocket(), this.#sockets];
    this.#sockets[name].add(socket.once('close', () => this.#sockets[name].delete(socket)));
    const window = (): number => SHARED_WINDOW_BYTES / (opened.size + accepted.size);
    const begin = (listener: Listener): Promise<Call> => {
      const begun = this.#line.begin(name, request, { ...listener, window }, NEVER);
      const uncount = (): unknown => this.#calls--;
      this.#calls++;
      begun.then(({ result }) => result).then(uncount, uncount);
      return begun;
    };
    try {
      await inTime(socket.open(begin));
      return socket;
    } catch (error) {
      socket.destroy(wayClosed(error));
      throw error;
    }
  }
}

const inTime = <T>(work: Promise<T>): Promise<T> =>
  withDeadline(ANSWER_MS, noAnswer, NEVER, (signal) => unlessAborted(work, signal));
