import { randomBytes } from 'node:crypto';
import {
  accessSync,
  constants,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import type { Container, Labels } from '../../contract/backend.js';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import { processStat } from '../../host/process-stat.js';
import { throwIfShortage } from '../../host/shortage.js';
import { AGENT_FILE, placeAgent } from '../../link/reach/binary.js';
import { FORMAT } from '../../policy/format.js';
import { LABEL } from '../../policy/identity.js';
import { stamp } from '../../util/stamp.js';

/** What an engine would keep about a container. */
export interface Definition {
  format: number;
  id: string;
  labels: Labels;
  env: Readonly<Record<string, string>>;
  keeper: string;
  removeOnExit: boolean;
  /** The folder that holds `workspace` and `home`. */
  data: string;
  createdAt: number;
}

export interface MainProcess {
  pid: number;
  /** In clock ticks since the boot: with it, a reused pid is not taken for ours. */
  started: string;
  boot: string | null;
}

export interface LocalSandbox extends Container {
  folder: string;
  definition: Definition;
  /** Its latest main process in this boot, alive or not. */
  main: MainProcess | undefined;
}

const AGENT_FOLDER = '.agent';
/** A folder that is being deleted. Its name says whose it was, as its definition may be the first file to go. */
const RETIRED = /^\.retired\.(\w*)\.(\w*)\.[0-9a-f]{32}$/;

function readJson<T>(path: string): T | undefined {
  try {
    return JSON.parse(readFileSync(path, 'utf8')) as T;
  } catch (error) {
    if (error instanceof SyntaxError || codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/** The local backend's stand-in for an engine's storage: a private folder with a folder for each sandbox. */
export class Registry {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  /** Where `placeAgent` puts it. */
  get agent(): string {
    return join(this.folder, AGENT_FOLDER, AGENT_FILE);
  }

  async placeAgent(): Promise<string> {
    const agent = await this.#use(() => placeAgent(join(this.folder, AGENT_FOLDER))).catch((error) =>
      this.#refuse(error),
    );
    // That fails on a disk which is mounted noexec.
    this.#use(() => accessSync(agent, constants.X_OK));
    return agent;
  }

  find(name: string): LocalSandbox | undefined {
    return this.#use(() => this.#read(name));
  }

  list(labels: Labels): LocalSandbox[] {
    const all = this.#use(() =>
      readdirSync(this.folder).flatMap((name) => (name.startsWith('.') ? [] : (this.#read(name) ?? []))),
    );
    return all.filter((sandbox) => Object.entries(labels).every(([name, value]) => sandbox.labels[name] === value));
  }

  /** Undefined if the name is taken. A sandbox with no `data` keeps its files in its own folder. */
  add(
    name: string,
    given: Omit<Definition, 'format' | 'id' | 'createdAt' | 'data'>,
    data: string | undefined,
  ): LocalSandbox | undefined {
    return this.#use(() => {
      const id = randomBytes(16).toString('hex');
      const folder = join(this.folder, name);
      const draft = join(this.folder, `.${id}`);
      const definition: Definition = { ...given, format: FORMAT, id, createdAt: Date.now(), data: data ?? folder };
      try {
        for (const part of ['tmp', ...(data ? [] : ['workspace', 'home'])])
          mkdirSync(join(draft, part), { recursive: true });
        writeFileSync(join(draft, 'definition.json'), JSON.stringify(definition), { mode: 0o600 });
        renameSync(draft, folder);
      } catch (error) {
        rmSync(draft, { recursive: true, force: true });
        if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
        // What a cleaner of temporary files has left of a sandbox must not block its name for ever.
        if (!this.#read(name)) rmSync(folder, { recursive: true, force: true });
        return undefined;
      }
      return this.#read(name);
    });
  }

  noteMain({ folder }: LocalSandbox, pid: number): void {
    const main: MainProcess = { pid, started: processStat(pid)?.started ?? '', boot: stamp().boot };
    this.#use(() => writeFileSync(join(folder, 'main.json'), JSON.stringify(main)));
  }

  /** Frees the name in one step. Returns the path to delete. */
  retire({ folder, id, name, labels }: LocalSandbox): string {
    const retired = join(this.folder, ['.retired', labels[LABEL.scope], labels[LABEL.id], id].join('.'));
    try {
      // Another removal may have been quicker, and the name be a new sandbox's by now.
      if (this.#read(name)?.id === id) renameSync(folder, retired);
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
    }
    return retired;
  }

  /** The folders of one scope that were retired and are still there, each with the id of its key. */
  listRetired(scope: string | undefined): { id: string; path: string }[] {
    return this.#use(() => readdirSync(this.folder)).flatMap((name) => {
      const [, itsScope, id] = RETIRED.exec(name) ?? [];
      return id !== undefined && itsScope === scope ? [{ id, path: join(this.folder, name) }] : [];
    });
  }

  #read(name: string): LocalSandbox | undefined {
    const folder = join(this.folder, name);
    const definition = readJson<Definition>(join(folder, 'definition.json'));
    if (!definition) return undefined;
    const noted = readJson<MainProcess>(join(folder, 'main.json'));
    const main = noted?.boot === stamp().boot ? noted : undefined;
    const now = main && processStat(main.pid);
    const state = now?.isAlive && now.started === main?.started ? 'running' : noted ? 'stopped' : 'created';
    return {
      id: definition.id,
      name,
      state,
      labels: definition.labels,
      changedAt: definition.createdAt,
      folder,
      definition,
      main,
    };
  }

  #use<T>(task: () => T): T {
    if (process.platform !== 'linux') {
      throw new SandboxError(
        'ENGINE_NOT_FOUND',
        "local() needs Linux's /proc to tell its own processes from others. Use docker() here.",
      );
    }
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      // It says what to run and what to kill, so nobody else may have had a hand in it.
      const found = lstatSync(this.folder);
      if (!found.isDirectory() || found.uid !== process.getuid?.() || (found.mode & 0o077) !== 0) {
        throw new Error("it is not a folder of this user's alone");
      }
      return task();
    } catch (error) {
      return this.#refuse(error);
    }
  }

  #refuse(error: unknown): never {
    if (error instanceof SandboxError) throw error;
    throwIfShortage(error);
    const advice =
      'Make it a folder of this user with mode 700, on a disk where programs may run, or choose another with local({ directory }).';
    throw new SandboxError('ENGINE_UNAVAILABLE', `Could not use ${this.folder}: ${messageOf(error)}. ${advice}`);
  }
}
