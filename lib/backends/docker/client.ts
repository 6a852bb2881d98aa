import { basename } from 'node:path';
import { SandboxError } from '../../contract/errors.js';
import { runSync } from '../../host/blocking.js';
import { type Command, type Finished, workingDirectory } from '../../host/command.js';
import { locate } from '../../host/locate.js';
import { type RunOptions, run } from '../../host/subprocess.js';
import { invalid } from '../../options/schema.js';
import { NEVER, withSignals } from '../../util/abort.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { after, withDeadline } from '../../util/timing.js';
import { complaintOf, notAnswering, unreachableError } from './complaints.js';
import { EngineChoice } from './engine-choice.js';

export const QUERY_MS = 15_000;
const FIRST_ANSWER_MS = 5000;
/** Docker Desktop's Resource Saver stops an idle engine, which then takes up to 10 s to wake. */
const DESKTOP_FIRST_ANSWER_MS = QUERY_MS;
const PROBE_AFTER_MS = 750;

export interface CallOptions extends RunOptions {
  timeoutMs?: number;
  /** Added to the client's variables. */
  env?: NodeJS.ProcessEnv;
}

/** Podman names itself after the link that it was run by, but only Docker writes a capital D. */
const isPodmanVersion = (version: string): boolean => /^(?!Docker |nerdctl )\S+ version \d/m.test(version);

/** A binary's dialect can't change while we run, and asking costs a process. */
const podmanBinaries = new Map<string, boolean>();

/** Runs the engine's command-line client, each call under a deadline. */
export class Client {
  readonly #names: readonly string[];
  readonly #runNeedsDirectory: boolean;
  readonly #variables: NodeJS.ProcessEnv;
  #file: string | undefined;
  #choice: EngineChoice | undefined;
  #hasAnswered = false;
  #isRemote = false;
  #knowsConnection = false;
  readonly #probe = new SharedCalls<boolean>();

  /** `runNeedsDirectory`: its arguments may hold paths that are relative to this process's directory. */
  constructor(names: readonly string[], runNeedsDirectory = false, variables: NodeJS.ProcessEnv = {}) {
    this.#variables = variables;
    this.#runNeedsDirectory = runNeedsDirectory;
    this.#names = names;
  }

  get file(): string {
    this.#file ??= locate(this.#names);
    return this.#file;
  }

  /** Made at first use, and for good once an engine has answered. */
  get choice(): EngineChoice {
    this.#choice ??= new EngineChoice(this.file, this.#variables);
    return this.#choice;
  }

  /** The engine has answered by another route. */
  keepTo(choice: EngineChoice): void {
    this.#choice = choice;
    this.#hasAnswered = true;
  }

  /** How long the quickest call there is may take. */
  get firstAnswerMs(): number {
    if (this.#hasAnswered) return QUERY_MS;
    return this.choice.isDockerDesktop ? DESKTOP_FIRST_ANSWER_MS : FIRST_ANSWER_MS;
  }

  /** `env` is added to the client's variables. */
  command(args: readonly string[], env?: NodeJS.ProcessEnv): Command {
    return {
      file: this.file,
      args,
      env: { ...this.choice.environment(), ...env },
      cwd: this.#directoryFor(args[args[0] === 'container' ? 1 : 0]),
    };
  }

  /** Throws if the engine could not be asked. Any other failure is the caller's to read. */
  async call(args: readonly string[], signal: AbortSignal, options: CallOptions = {}): Promise<Finished> {
    const timeoutMs = options.timeoutMs ?? QUERY_MS;
    await this.#fixConnection(signal);
    const result = await withSignals([signal], async (linked, abort) => {
      // Some calls are slow by nature, so an engine that has never answered is judged by the quickest call there is.
      const cancelProbe = after(this.#hasAnswered ? Infinity : PROBE_AFTER_MS, async () => {
        // Podman's client is the engine itself, so on a busy machine it takes seconds only to start.
        const firstAnswerMs = this.#seemsPodman ? QUERY_MS : this.firstAnswerMs;
        if (!(await this.#answersProbe(firstAnswerMs, signal))) abort(notAnswering(this.file, firstAnswerMs));
      });
      const expired = (): Error => notAnswering(this.file, timeoutMs);
      return withDeadline(timeoutMs, expired, linked, (deadline) =>
        run(this.command(args, options.env), deadline, options),
      ).finally(cancelProbe);
    });
    const unreachable = result.exitCode === 0 ? undefined : unreachableError(complaintOf(result));
    if (unreachable) {
      // Starting an engine may change the context, as Docker Desktop does.
      if (!this.#hasAnswered) this.#forgetChoice();
      throw unreachable;
    }
    if (args[0] !== '--version') this.#hasAnswered = true;
    return result;
  }

  /** For calls that have no way to fail but the engine's. */
  async query(args: readonly string[], signal: AbortSignal): Promise<string> {
    const result = await this.call(args, signal);
    if (result.exitCode !== 0) throw this.failed(args[0] ?? '', complaintOf(result));
    return result.stdout;
  }

  failed(verb: string, complaint: string): SandboxError {
    return new SandboxError(
      'ENGINE_UNAVAILABLE',
      `\`${basename(this.file)} ${verb}\` failed: ${complaint}. Run \`sandkeeper doctor\` to check the engine.`,
    );
  }

  /** A `docker` may really be Podman. */
  async isPodman(signal: AbortSignal): Promise<boolean> {
    return podmanBinaries.get(this.file) ?? this.noteDialect(isPodmanVersion(await this.query(['--version'], signal)));
  }

  isPodmanSync(timeoutMs: number): boolean {
    const known = podmanBinaries.get(this.file);
    return known ?? isPodmanVersion(runSync(this.command(['--version']), timeoutMs).stdout);
  }

  noteDialect(isPodman: boolean, isRemote = false): boolean {
    podmanBinaries.set(this.file, isPodman);
    this.#isRemote ||= isRemote;
    return isPodman;
  }

  get #seemsPodman(): boolean {
    return podmanBinaries.get(this.file) ?? basename(this.file).startsWith('podman');
  }

  #directoryFor(verb = ''): string | undefined {
    if (this.#runNeedsDirectory && ['run', 'create', 'pull'].includes(verb)) {
      // In any other directory, `-v .:/src` would mount that one.
      if (workingDirectory()) return undefined;
      throw invalid(
        "extraArgs holds a relative path, but this process's working directory is gone. Make the path absolute.",
      );
    }
    // When memory runs out, Podman's monitor leaves a file named `oom` in the client's directory, if it can.
    const startsMonitor = this.#seemsPodman && process.platform === 'linux' && ['run', 'start', 'exec'].includes(verb);
    return startsMonitor ? '/proc' : undefined;
  }

  #forgetChoice(): void {
    this.#choice = undefined;
    this.#knowsConnection = false;
  }

  /** A remote Podman's default connection can be changed as Docker's context can. Asking reads only local files. */
  async #fixConnection(signal: AbortSignal): Promise<void> {
    const { choice } = this;
    const isRemote = this.#isRemote || process.platform !== 'linux' || this.file.endsWith('-remote');
    if (this.#knowsConnection || !isRemote || !this.#seemsPodman || !choice.namesNoConnection) return;
    const command = this.command(['system', 'connection', 'list', '--format={{.Default}} {{.Name}}']);
    const expired = (): Error => notAnswering(this.file, QUERY_MS);
    const { stdout } = await withDeadline(QUERY_MS, expired, signal, (deadline) => run(command, deadline));
    const name = /^true (.+)$/m.exec(stdout)?.[1];
    if (name && choice.namesNoConnection) choice.useConnection(name);
    this.#knowsConnection = true;
  }

  #answersProbe(firstAnswerMs: number, signal: AbortSignal): Promise<boolean> {
    const expired = new Error('silent');
    return this.#probe.join(NEVER, () =>
      withDeadline(
        firstAnswerMs - PROBE_AFTER_MS,
        () => expired,
        signal,
        (deadline) => run(this.command(['version']), deadline),
      ).then(
        () => true,
        (error) => error !== expired || this.#hasAnswered,
      ),
    );
  }
}
