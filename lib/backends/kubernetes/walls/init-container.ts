import { isIP } from 'node:net';
import type { CreateRequest } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { Unreachable } from '../../../link/not-begun.js';
import { ASSIST_IN_EXEC } from '../../../link/reach/programs.js';
import { throughExec } from '../../../link/reach/through-exec.js';
import { AgentFailure, ConnectionLost, countIn, listIn, type Reply, textIn } from '../../../link/wire/reply.js';
import { Wire } from '../../../link/wire/wire.js';
import { LABEL } from '../../../policy/identity.js';
import type { Endpoint } from '../../../policy/network-rules.js';
import { unlessAborted } from '../../../util/abort.js';
import { quote } from '../../../util/quote.js';
import { withDeadline } from '../../../util/timing.js';
import type { Cluster } from '../cluster.js';
import { WALLS_CONTAINER } from '../manifests.js';
import type { Pod } from '../objects.js';
import { CREATION_VARIABLE, PATIENCE_SECONDS } from './manifest.js';

/** This way of walling the pod does not work here. Its message says why. */
export class NoWall extends Error {}

/** What a pod has been told of its cluster. */
export interface Survey {
  api: Endpoint;
  nameServers: string[];
}

/** A pod that waits for its walls. */
export interface Site {
  cluster: Cluster;
  pod: Pod;
  request: CreateRequest;
  init: InitContainer;
  survey: Survey;
  signal: AbortSignal;
}

const failed = (why: string): Error =>
  new SandboxError('CREATE_FAILED', `The walls of the sandbox's pod could not be checked: ${why}. Try again.`);

/** The agent in a pod's init container. */
export class InitContainer {
  readonly #wire: Wire;
  readonly #signal: AbortSignal;

  private constructor(wire: Wire, signal: AbortSignal) {
    this.#wire = wire;
    this.#signal = signal;
  }

  /** Lets the sandbox start if the work succeeds. */
  static passAfter(
    { client }: Cluster,
    { name, labels }: CreateRequest,
    parent: AbortSignal,
    work: (init: InitContainer) => Promise<void>,
  ): Promise<void> {
    // By now the name may be another pod's.
    const script = `[ "$${CREATION_VARIABLE}" = ${quote(labels[LABEL.creation] ?? '')} ] || exit\n${ASSIST_IN_EXEC}`;
    const tooSlow = (): Error => failed('it took too long');
    return withDeadline(PATIENCE_SECONDS * 1000, tooSlow, parent, async (signal) => {
      let wire: Wire | undefined;
      try {
        wire = new Wire(await throughExec(() => client.exec(name, script, WALLS_CONTAINER), signal));
        const init = new InitContainer(wire, signal);
        await work(init);
        // The agent ends without an answer. The pod's state will tell.
        await init.ask('pass').catch((error) => error instanceof ConnectionLost || Promise.reject(error));
      } catch (error) {
        throw error instanceof Unreachable || error instanceof ConnectionLost ? failed(error.message) : error;
      } finally {
        wire?.destroy();
      }
    });
  }

  async ask(call: string, request: object = {}): Promise<Reply> {
    try {
      // Nothing is tried again, so the call can't come too late.
      return await unlessAborted(this.#wire.open(call, request, Number.MAX_SAFE_INTEGER).result, this.#signal);
    } catch (error) {
      throw error instanceof AgentFailure ? new NoWall(error.message) : error;
    }
  }

  async survey(): Promise<Survey> {
    const { host, port, nameServers } = await this.ask('survey');
    const address = textIn(host, 64);
    if (!isIP(address)) throw failed('its agent named no API server');
    return {
      api: { host: address, port: countIn(port) },
      nameServers: listIn(nameServers, 3)
        .map((address) => textIn(address, 64))
        .filter(isIP),
    };
  }

  async reachesApi(connections = 1): Promise<boolean> {
    return (await this.ask('probe', { connections })).isReached === true;
  }
}
