import { SandboxError } from '../contract/errors.js';
import { invalid } from '../options/schema.js';
import { NEVER, unlessAborted } from '../util/abort.js';
import { Line, type LineOptions } from './line.js';
import { Unreachable } from './not-begun.js';
import { joinAsProgram } from './reach/programs.js';
import { AgentFailure, textIn } from './wire/reply.js';

export interface GuestOptions extends Pick<LineOptions, 'container' | 'onStall' | 'warn'> {
  /** The most privileged exec that the backend has. */
  exec: LineOptions['exec'];
  /** Why no call may name a user in this sandbox. */
  refusal(): string | undefined;
}

/** The lines for calls that name a user. Each user has a server of its own in the container, which runs as that user. */
export class Guests {
  readonly #own: Line;
  readonly #options: GuestOptions;
  readonly #lines = new Map<string, { opening: Promise<Line>; line?: Line }>();

  constructor(own: Line, options: GuestOptions) {
    this.#own = own;
    this.#options = options;
  }

  lineFor(user: string, signal: AbortSignal): Promise<Line> {
    const refusal = this.#options.refusal();
    if (refusal) throw new SandboxError('UNSUPPORTED', refusal);
    let known = this.#lines.get(user);
    if (!known || known.line?.isConnected === false) {
      const opened: { opening: Promise<Line>; line?: Line } = { opening: this.#open(user) };
      opened.opening.then(
        (line) => (opened.line = line),
        () => this.#lines.delete(user),
      );
      this.#lines.set(user, opened);
      known = opened;
    }
    return unlessAborted(known.opening, signal);
  }

  async #open(user: string): Promise<Line> {
    const account = await this.#own.ask('account', { name: user }, NEVER, { isRepeatable: true }).catch((error) => {
      if (!(error instanceof AgentFailure)) throw error;
      throw invalid(`The sandbox has no user ${JSON.stringify(user)}. Give "root", or a name from its /etc/passwd.`);
    });
    if (account.isOwn === true) return this.#own;
    const line = new Line({ ...this.#options, join: joinAsProgram(user), holder: this.#own });
    line.onLost = () => line.destroy();
    try {
      await line.connect(NEVER);
      return line;
    } catch (error) {
      line.destroy();
      const [, said] = (error instanceof Unreachable && /^sandkeeper: (.*)/m.exec(error.message)) || [];
      if (said === undefined) throw error;
      throw new SandboxError(
        'UNSUPPORTED',
        `The sandbox can't run anything as ${user}: ${textIn(said, 200)}. Use an image whose USER is root.`,
      );
    }
  }
}
