import type { Sandbox } from '../../index.js';
import { sharedController } from '../../util/abort.js';
import { type HttpError, notRunning } from '../http/failure.js';
import type { Keys } from '../keys.js';
import { type Entry, type Secrets, secretsOf } from './entry.js';
import type { Setup, Templates } from './templates.js';

/** One sandbox, as this process uses it. It lasts through pauses, so a WeakMap can keep things beside it. */
export class Tenant {
  readonly id: string;

  readonly #keys: Keys;
  readonly #templates: Templates;
  #entry: Entry;
  #built: (Setup & Secrets) | undefined;
  #running = sharedController();
  #users = 0;
  #onIdle: (() => void) | undefined;

  constructor(entry: Entry, keys: Keys, templates: Templates) {
    this.id = entry.id;
    this.#entry = entry;
    this.#keys = keys;
    this.#templates = templates;
  }

  get entry(): Entry {
    return this.#entry;
  }

  /** Don't keep it: a change of the network makes another, and using it after a kill would make a container. */
  get box(): Sandbox {
    if (this.#entry.state === 'ending') throw notRunning(this.id);
    return this.#build().box;
  }

  /** Those that it was created with. Each command must be given them. */
  get variables(): Readonly<Record<string, string>> {
    return this.#build().variables;
  }

  get networkKind(): Setup['networkKind'] {
    return this.#build().networkKind;
  }

  /** Aborts, with the HttpError for the client, when it is paused or killed or the server stops. */
  get signal(): AbortSignal {
    return this.#running.signal;
  }

  /** Takes the newest entry, and says whether its network is another. */
  follow(entry: Entry): boolean {
    const before = this.#entry;
    this.#entry = entry;
    if (entry.state === 'paused' || entry.state === 'ending') this.interrupt(notRunning(this.id));
    else if (this.signal.aborted) this.#running = sharedController();
    const isChanged = entry.sealed !== before.sealed || JSON.stringify(entry.egress) !== JSON.stringify(before.egress);
    if (isChanged) this.#built = undefined;
    return isChanged;
  }

  interrupt(reason: HttpError): void {
    this.#running.abort(reason);
  }

  /** Counts a request until the function that it returns is called. */
  enter(): () => void {
    this.#users++;
    return () => {
      if (--this.#users === 0) this.#onIdle?.();
    };
  }

  /** Undefined if no request is in it. */
  whenIdle(): Promise<void> | undefined {
    if (this.#users === 0) return undefined;
    return new Promise((resolve) => {
      this.#onIdle = resolve;
    });
  }

  #build(): Setup & Secrets {
    if (this.#built) return this.#built;
    const secrets = secretsOf(this.#entry, this.#keys);
    this.#built = { ...secrets, ...this.#templates.setUp(this.#entry, secrets) };
    return this.#built;
  }
}
