import { randomUUID } from 'node:crypto';
import type { ExecOptions, FileEntry, Sandbox } from '../../index.js';
import { shellId } from '../../link/request.js';
import { quote } from '../../util/quote.js';
import { runOwn, under } from '../common/files.js';
import { keepNews } from '../common/news.js';

/** A killed server can't clean up, so each new shell drops all but this many of the most recently used. */
const MOST_SAVED = 32;
const SHELLS = '"$_sk_kept/shells"';

const NEW_SHELL = "This connection's shell is new: its directory and variables are back to their defaults.";

/** Not by `ls -t`, which in busybox sees only whole seconds. */
async function dropOldShells({ files }: Sandbox, folder: string): Promise<void> {
  const entries = await files.list(folder);
  const marks = entries.filter(({ path }) => path.endsWith('.mcp')).sort((a, b) => b.mtimeMs - a.mtimeMs);
  const idOf = ({ path }: FileEntry) => path.split('.')[0];
  const old = new Set(marks.slice(MOST_SAVED).map(idOf));
  for (const { path } of entries.filter((entry) => old.has(idOf(entry))))
    await files.remove(`${folder}/${path}`, { recursive: true });
}

/** One connection's directory and variables. */
export class Shell {
  readonly name: string;
  readonly #box: Sandbox;
  /** The file whose time says when the shell was last used. Undefined for a shell that the host named, and so keeps. */
  readonly #mark: string | undefined;
  #notes: string[] = [];
  #directory: string | undefined;
  /** Commands that went on as jobs. When one ends it saves its directory, which must not move the calls that came since. */
  #strays = 0;
  #isMarked = false;
  #mayHaveMoved = false;

  constructor(box: Sandbox, name: string | undefined) {
    this.#box = box;
    this.name = name ?? `mcp-${randomUUID()}`;
    this.#mark = name === undefined ? `${SHELLS}/${shellId(this.name)}.mcp` : undefined;
  }

  /** Asked afresh each time: it may have been deleted, or the container replaced. */
  async directory(signal: AbortSignal): Promise<string> {
    const hadStrays = this.#strays > 0;
    const renew = this.#mark ? `command test -e ${this.#mark} && command printf '' >${this.#mark}` : ':';
    const result = keepNews(this.#box, await this.#box.exec(this.#pinned(renew), { shell: this.name, signal }));
    signal.throwIfAborted();
    if (result.outcome !== 'exited') throw new Error('Nothing was done, since the sandbox did not answer. Try again.');
    if (!hadStrays) this.#mayHaveMoved = false;
    if (result.exitCode !== 0) await this.#begin();
    this.#directory = result.cwd;
    return result.cwd;
  }

  /** The whole path, which no later `cd` changes. */
  async resolve(path: string, signal: AbortSignal): Promise<string> {
    if (path.startsWith('/')) return under('', path);
    if (!/^~(\/|$)/.test(path)) return under(await this.directory(signal), path);
    return under((await runOwn(this.#box, 'find the home', 'printf %s "$HOME"')).stdout, path.slice(1));
  }

  /** `isStray` says, once the command has ended, whether it went on as a job. */
  async exec(command: string, options: ExecOptions & { signal: AbortSignal }, isStray: () => boolean) {
    const directory = await this.directory(options.signal);
    const cwd = options.cwd && (/^(\/|~$|~\/)/.test(options.cwd) ? options.cwd : under(directory, options.cwd));
    const result = await this.#box.exec(cwd ? command : this.#pinned(command), { ...options, cwd, shell: this.name });
    if (!cwd && result.outcome === 'exited' && !isStray()) this.#directory = result.cwd;
    return keepNews(this.#box, result);
  }

  /** From now until `ended`, a command runs beside the later ones. */
  strayUntil(ended: Promise<unknown>): void {
    this.#strays++;
    this.#mayHaveMoved = true;
    const done = (): number => this.#strays--;
    ended.then(done, done);
  }

  takeNotes(): string[] {
    return this.#notes.splice(0);
  }

  #pinned(command: string): string {
    if (!this.#mayHaveMoved || this.#directory === undefined) return command;
    const directory = quote(this.#directory);
    return `command test . -ef ${directory} || command cd ${directory} 2>/dev/null; ${command}`;
  }

  async #begin(): Promise<void> {
    if (this.#isMarked) this.#notes = [NEW_SHELL];
    // On a full disk this fails, and the command that would make room must still run.
    const making = `mkdir -p ${SHELLS} && : >${this.#mark} && printf %s ${SHELLS}`;
    const made = keepNews(this.#box, await this.#box.exec(making, { shell: false, maxOutputBytes: 8192 }));
    this.#isMarked = made.exitCode === 0;
    // Another server may be dropping the same ones, and the next new shell tries again.
    if (this.#isMarked) await dropOldShells(this.#box, made.stdout).catch(() => {});
  }
}
