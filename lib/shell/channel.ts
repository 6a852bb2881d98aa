import { randomBytes } from 'node:crypto';
import type { ExecStream } from '../contract/backend.js';
import { Capture } from '../link/capture.js';
import { after, type Deferred, deferred } from '../util/timing.js';
import { Execution, type Output } from './execution.js';
import { FrameParser } from './frames.js';
import { channelProgram, type GraceSeconds } from './programs.js';
import { quote, quoteOnOneLine } from './quoting.js';

const CLOSE_GRACE_MS = 3000;

export interface Greeting {
  /** The format and the creation id of the container that answered. */
  container: string;
  /** The sandbox's user can't write our folder yet. */
  unprepared: boolean;
  hasUnreadProfile: boolean;
}

export interface Reply {
  ok: boolean;
  answer: string;
}

/** The host's end of scripts/channel.sh. The far end is untrusted: anything out of order ends the channel. */
export class Channel {
  readonly greeting: Promise<Greeting | undefined>;
  /** Resolves once the channel is of no more use. */
  readonly ended: Promise<void>;
  isOpen = true;
  /** It came at the pid limit, and is only a listener. */
  isCramped = false;
  /** The sandbox has a tmpfs that the user's files can fill. */
  hasSizedFolders = false;
  /** That of the running command, or else of the next. */
  commandNumber = 1;

  readonly #stream: ExecStream;
  readonly #nonce = randomBytes(8).toString('hex');
  readonly #greeted = deferred<Greeting | undefined>();
  readonly #ended = deferred();
  readonly #parsers: FrameParser[];
  #startupOutput: Capture | undefined = new Capture(2048);
  #execution: Execution | undefined;
  #evaluation: Output | undefined;
  #reply: Deferred<Reply | undefined> | undefined;
  #renewal: { waitingFor: Set<keyof Output>; done: Deferred<void> } | undefined;
  #hasLeftovers = false;
  #unfinished: Promise<unknown> | undefined;
  #exchanges: Promise<unknown> = this.#greeted.promise;
  /** An answer is awaited that comes behind the command's output, so that may not be held back. */
  #isUrgent = false;

  constructor(stream: ExecStream, id: string, container: string, grace: GraceSeconds) {
    this.#stream = stream;
    this.greeting = this.#greeted.promise;
    this.ended = this.#ended.promise;
    this.#parsers = (['stdout', 'stderr'] as const).map((name) => {
      const parser = new FrameParser(this.#nonce, {
        data: (bytes) => this.#onData(name, bytes),
        frame: (text) => this.#onFrame(name, text),
      });
      stream[name].on('data', (chunk: Buffer) => parser.push(chunk));
      return parser;
    });
    void stream.closed.then(() => this.destroy());
    stream.stdin.write(channelProgram(this.#nonce, id, container, grace));
  }

  /** What the engine or the shell printed in place of a greeting. No command has run by then. */
  get startupOutput(): string {
    return this.#startupOutput?.finish().trim() ?? '';
  }

  /** `request` is one line for scripts/runner.sh. */
  begin(request: string, output: Output): Execution {
    const execution = new Execution(this.commandNumber, output);
    this.#execution = execution;
    this.#isUrgent = false;
    if (this.isOpen) this.pass(request);
    else execution.finish(undefined);
    return execution;
  }

  pass(line: string): void {
    this.tell(`pass ${quote(line)}`);
  }

  /** Calls a function of scripts/listener.sh that gives no reply. */
  tell(call: string): void {
    if (this.#stream.stdin.writable) this.#stream.stdin.write(`${this.#nonce} ${call}\n`, 'latin1');
  }

  /** The same with a reply. A payload's reader may read ahead, so these go one at a time. */
  ask(call: string, payload?: Uint8Array): Promise<Reply | undefined> {
    return this.#exchange(() => {
      this.#reply = deferred();
      this.#isUrgent = true;
      this.#resume();
      this.tell(`ask ${call}`);
      if (payload) this.#stream.stdin.write(payload);
      return this.#reply.promise;
    });
  }

  /** Has the listener itself run a script that starts no process and never exits. No command may be running. */
  evaluate(program: string, output: Output): Promise<Reply | undefined> {
    this.#evaluation = output;
    const reply = this.ask(`evaluate ${quoteOnOneLine(program)}`).finally(() => {
      this.#evaluation = undefined;
    });
    this.finishLater(reply);
    return reply;
  }

  /** The channel's user has stopped waiting for this work, which must end before the next command. */
  finishLater(work: Promise<unknown>): void {
    const unfinished = Promise.allSettled([this.#unfinished, work]).then(() => {
      if (this.#unfinished === unfinished) this.#unfinished = undefined;
    });
    this.#unfinished = unfinished;
  }

  get needsSettling(): boolean {
    return this.#hasLeftovers || this.#unfinished !== undefined;
  }

  /** Resolves once the last command is over, and the channel has pipes that nothing it left behind holds. */
  async settle(): Promise<void> {
    await this.#unfinished;
    if (!this.#hasLeftovers) return;
    this.#hasLeftovers = false;
    const renewal = this.#exchange(() => {
      this.#renewal = { waitingFor: new Set(['stdout', 'stderr']), done: deferred() };
      this.pass('');
      return this.#renewal.done.promise;
    });
    this.finishLater(renewal);
    await this.#unfinished;
  }

  /** Lets the far end tidy up and the client exit by itself. */
  close(grace?: GraceSeconds): Promise<void> {
    if (grace !== undefined) this.tell(`set_grace ${grace}`);
    this.#stream.stdin.end();
    void this.ended.then(after(CLOSE_GRACE_MS, () => this.destroy()));
    return this.ended;
  }

  destroy(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.#stream.kill();
    for (const parser of this.#parsers) parser.flush();
    this.#greeted.resolve(undefined);
    this.#execution?.finish(undefined);
    this.#execution = undefined;
    this.#resume();
    this.#reply?.resolve(undefined);
    this.#renewal?.done.resolve();
    this.#ended.resolve();
  }

  #exchange<T>(start: () => Promise<T>): Promise<T | undefined> {
    const result = this.#exchanges.then(() => (this.isOpen ? start() : undefined));
    this.#exchanges = result;
    return result;
  }

  #onData(name: keyof Output, bytes: Buffer): void {
    this.#startupOutput?.push(bytes);
    this.#evaluation?.[name](bytes);
    const full = this.#execution?.onData(name, bytes);
    if (full instanceof Promise && !this.#isUrgent) {
      this.#stream[name].pause();
      void full.then(() => this.#stream[name].resume());
    }
  }

  #resume(): void {
    this.#stream.stdout.resume();
    this.#stream.stderr.resume();
  }

  #onFrame(name: keyof Output, text: string): void {
    const [, verb, first = '', rest = ''] = /^(\w+)(?: (\S*))?(?: (.*))?$/s.exec(text) ?? [];
    const execution = this.#execution;
    if (verb === 'ready' && this.#startupOutput) {
      this.#onGreeting(first, rest.split(','));
    } else if (verb === 'reply' && this.#reply) {
      this.#reply.resolve({ ok: first === '0', answer: rest });
      this.#reply = undefined;
    } else if (verb === 'renewed' && this.#renewal?.waitingFor.delete(name)) {
      if (this.#renewal.waitingFor.size === 0) this.#renewal.done.resolve();
    } else if (!execution?.onFrame(name, verb, first, rest)) {
      this.destroy();
    } else if (execution.isOver) {
      this.#hasLeftovers = execution.exit?.hasLeftovers === true;
      this.#execution = undefined;
      this.commandNumber++;
      this.#resume();
    }
  }

  #onGreeting(container: string, flags: string[]): void {
    this.#startupOutput = undefined;
    this.isCramped = flags.includes('cramped');
    this.hasSizedFolders = flags.includes('sized');
    const [unprepared, hasUnreadProfile] = [flags.includes('unprepared'), flags.includes('profile')];
    this.#greeted.resolve({ container, unprepared, hasUnreadProfile });
  }
}
