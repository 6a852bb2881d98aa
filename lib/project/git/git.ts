import { SandboxError } from '../../contract/errors.js';
import { adopt } from '../../host/children.js';
import { spawn } from '../../host/spawn.js';
import { fromBytes, raw } from '../../link/files/entry.js';
import { onAbort, unlessAborted } from '../../util/abort.js';
import { formatBytes } from '../../util/sizes.js';
import { withDeadline } from '../../util/timing.js';
import { MAX_NAME_BYTES } from '../limits.js';

const DEADLINE_MS = 600_000;

/** Nothing that we ask of git needs a hook, a watcher or the network. */
const SETTINGS = [
  'core.fsmonitor=false',
  'core.hooksPath=/dev/null',
  'protocol.allow=never',
  'safe.bareRepository=explicit',
];
/** The rest of git's variables name a repository, as in a hook, or change how paths are read. */
const KEPT_VARIABLE = /^(?!GIT_)|^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_|VALUE_)|EXEC_PATH|AUTHOR_|COMMITTER_)/;

export interface GitOptions {
  /** A string is a byte string. */
  input?: Buffer | string;
  /** Exit codes that are no failure; `any` leaves them all to the caller. */
  allows?: readonly number[] | 'any';
  maxBytes?: number;
}

/** The host's git, at one place. It runs only in the user's own repository, or in one that we made. */
export class Git {
  readonly #cwd: string;
  readonly #signal: AbortSignal;
  readonly #variables: NodeJS.ProcessEnv;

  constructor(cwd: string, signal: AbortSignal, variables: NodeJS.ProcessEnv) {
    [this.#cwd, this.#signal, this.#variables] = [cwd, signal, variables];
  }

  with(variables: NodeJS.ProcessEnv, cwd = this.#cwd): Git {
    return new Git(cwd, this.#signal, { ...this.#variables, ...variables });
  }

  async run(args: readonly string[], options: GitOptions = {}): Promise<{ exitCode: number; stdout: Buffer }> {
    const { input, allows = [], maxBytes = 2 * MAX_NAME_BYTES } = options;
    const name = `\`git ${args.find((word) => /^[a-z][a-z-]*$/.test(word))}\``;
    const inherited = Object.entries(process.env).filter(([variable]) => KEPT_VARIABLE.test(variable));
    const command = {
      file: 'git',
      args: [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args],
      env: { ...Object.fromEntries(inherited), GIT_OPTIONAL_LOCKS: '0', LC_ALL: 'C', ...this.#variables },
      cwd: this.#cwd,
    };
    const stdin =
      input === undefined ? { stdin: 'ignore' as const } : { input: typeof input === 'string' ? raw(input) : input };
    const streams = {
      ...stdin,
      detached: true,
      encoding: 'buffer',
      stripFinalNewline: false,
      maxBuffer: maxBytes,
    } as const;
    const tooSlow = (): Error =>
      new SandboxError('FILE_ERROR', `${name} did not end in 10 minutes. Check the project's disk.`);
    const { exitCode, stdout, stderr, isMaxBuffer } = await withDeadline(DEADLINE_MS, tooSlow, this.#signal, (signal) =>
      spawn(command, streams, { signal }, (child, pid) =>
        unlessAborted(child, signal).finally(onAbort(signal, adopt(child, pid).kill)),
      ),
    );
    if (isMaxBuffer) {
      const fix = 'Add what does not belong to the project to .gitignore.';
      throw new SandboxError(
        'LIMIT_REACHED',
        `The output of ${name} is too large, with over ${formatBytes(maxBytes)}. ${fix}`,
      );
    }
    if (exitCode === undefined || (exitCode !== 0 && allows !== 'any' && !allows.includes(exitCode))) {
      const complaint = Buffer.from(stderr).toString().trim().replace(/\s+/g, ' ').slice(0, 1000);
      throw new SandboxError('FILE_ERROR', `${name} failed in ${this.#cwd}: ${complaint || 'it was killed'}`);
    }
    return { exitCode, stdout: Buffer.from(stdout.buffer, stdout.byteOffset, stdout.length) };
  }

  /** Its output as a byte string, without the last line end. */
  async text(args: readonly string[], options?: GitOptions): Promise<string> {
    return (await this.run(args, options)).stdout.toString('latin1').replace(/\n$/, '');
  }

  /** For output under `-z`. */
  async fields(args: readonly string[], options?: GitOptions): Promise<string[]> {
    return (await this.run(args, options)).stdout.toString('latin1').split('\0').slice(0, -1);
  }

  async holds(args: readonly string[]): Promise<boolean> {
    return (await this.run(args, { allows: 'any' })).exitCode === 0;
  }

  /** Undefined if there is no such commit. */
  async commit(name: string): Promise<string | undefined> {
    return (await this.text(['rev-parse', '--quiet', '--verify', `${name}^{commit}`], { allows: [1] })) || undefined;
  }

  /** The settings whose names match, in order. One with no value is true. */
  async settings(pattern: string): Promise<[name: string, value: string][]> {
    const found = await this.fields(['config', '-z', '--get-regexp', pattern], { allows: [1] });
    return found.map((field) => {
      const [name = '', ...lines] = field.split('\n');
      return [name, lines.length > 0 ? lines.join('\n') : 'true'];
    });
  }

  async path(args: readonly string[]): Promise<string> {
    return fromBytes(await this.text(args));
  }
}

export const isObjectId = (text: unknown): text is string =>
  typeof text === 'string' && /^([0-9a-f]{40}|[0-9a-f]{64})$/.test(text);
