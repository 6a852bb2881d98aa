import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { relativeBase } from '../../host/command.js';
import { expectedQuietly, fields, invalid, isRecord, text } from '../../options/schema.js';
import { type Dotenv, layeredVariables, readDotenv, type Variables, variableOf } from './dotenv.js';
import { warnOfWindowsPath } from './host-paths.js';
import { type Candidate, MAX_UNKNOWN_NAMES, pathOf, Section, type SectionContext, spellingHint } from './section.js';
import { asOption, scalar, seconds } from './spellings.js';
import { entriesOf, expansionBudget, textOf, type Value, type Warn } from './value.js';
import { readYaml } from './yaml-file.js';

const DEFAULT_IMAGE = 'nousresearch/hermes-sandbox:desktop';

const TERMINAL_KEYS = [
  ...(['backend', 'env_type', 'cwd', 'timeout', 'lifetime_seconds', 'sandbox_dir', 'env_passthrough'] as const),
  ...(['container_cpu', 'container_memory', 'container_disk', 'container_persistent'] as const),
  ...(['docker_image', 'docker_volumes', 'docker_mount_cwd_to_workspace', 'docker_env', 'docker_forward_env'] as const),
  ...(['docker_network', 'docker_shm_size', 'docker_run_as_host_user', 'docker_extra_args'] as const),
  ...(['docker_persist_across_processes', 'docker_orphan_reaper', 'docker_snap_compat'] as const),
  ...(['docker_runtime', 'docker_readonly', 'container_network', 'container_network_allowlist'] as const),
  'docker_shared_container_key',
] as const;

type TerminalKey = (typeof TERMINAL_KEYS)[number];

const variableOfKey = (key: TerminalKey): string => `TERMINAL_${key === 'backend' ? 'ENV' : key.toUpperCase()}`;

/** Keys for other backends, and for hermes' own shell and display. */
const OTHER_TERMINAL_KEYS = new RegExp(
  `^(${[
    '(ssh|modal|daytona|singularity|vercel)_.*',
    ...['persistent_shell', 'shell_init_files', 'auto_source_bashrc', 'home_mode', 'sudo_password', 'temp_dir'],
    ...['degraded_mode', 'font_family', 'daemon_term_grace_seconds', 'oneshot_completion_wait_seconds'],
  ].join('|')})$`,
);

const inputs = fields({
  home: text,
  cwd: text,
  env: (value, path) => {
    if (isRecord(value) && Object.values(value).every((item) => item === undefined || typeof item === 'string'))
      return value as Variables;
    throw expectedQuietly(path, 'an object of strings, such as process.env', value);
  },
});

function pathResolver(env: Variables, cwd: string): (path: string) => string {
  return (path) =>
    resolve(
      cwd,
      path.replace(/^~(?=$|\/)/, () => env.HOME || homedir()),
    );
}

const defaultHome = (env: Variables): string => env.HERMES_HOME?.trim() || '~/.hermes';

/** hermes gives each named profile a home of its own, `profiles/<name>` in the default one. */
const isNamedProfile = (folder: string): boolean => basename(dirname(folder)) === 'profiles';

export const baseHomeOf = (folder: string): string => (isNamedProfile(folder) ? dirname(dirname(folder)) : folder);

/** The home of one of this user's hermes profiles, if it has one. */
export function homeOfProfile(profile: string | undefined): string | undefined {
  if (profile === undefined) return undefined;
  const base = baseHomeOf(pathResolver(process.env, relativeBase())(defaultHome(process.env)));
  const folder = profile === 'default' ? base : join(base, 'profiles', profile);
  return /^[\w-]+$/.test(profile) && existsSync(folder) ? folder : undefined;
}

/** A hermes home, read. Each setting is checked when it is asked for, so one that is not in use can't be in the way. */
export class HermesHome {
  readonly folder: string;
  /** The folder that the host was launched in. */
  readonly cwd: string;
  /** Makes a path absolute, from `~` or the launch folder. */
  readonly hostPath: (path: string) => string;
  readonly warn: Warn;
  readonly sources: Record<string, string> = {};
  readonly terminal: Section<TerminalKey>;
  readonly #env: Variables;
  readonly #dotenv: Dotenv | undefined;
  readonly #blocks: Map<string, Value>;
  readonly #context: SectionContext;

  static async open(options: unknown, warn: Warn): Promise<HermesHome> {
    const { env = process.env, ...given } = inputs(options, 'loadHermesConfig()');
    const cwd = resolve(relativeBase(), given.cwd ?? '.');
    const folder = pathResolver(env, cwd)(given.home ?? defaultHome(env));
    const dotenv = await readDotenv(join(folder, '.env'), env, warn);
    const config = await readYaml(join(folder, 'config.yaml'));
    if (!config && !dotenv) warn(`${folder} has no config.yaml and no .env. If hermes is elsewhere, set HERMES_HOME.`);
    return new HermesHome({ folder, cwd, env, dotenv, config }, warn);
  }

  private constructor(
    read: { folder: string; cwd: string; env: Variables; dotenv: Dotenv | undefined; config: Value | undefined },
    warn: Warn,
  ) {
    this.folder = read.folder;
    this.cwd = read.cwd;
    this.hostPath = pathResolver(read.env, read.cwd);
    this.warn = warn;
    this.#env = read.env;
    this.#dotenv = read.dotenv;
    this.#blocks = entriesOf(read.config);
    const spend = expansionBudget();
    this.#context = { warn, sources: this.sources, expand: (value) => this.#expand(value, spend) };
    this.terminal = new Section('terminal', this.#blocks.get('terminal'), this.#context, (key) => this.#variables(key));
    this.#warnOfStraySettings();
  }

  section<Key extends string>(name: string): Section<Key> {
    return new Section(name, this.#blocks.get(name), this.#context);
  }

  get profile(): string {
    return isNamedProfile(this.folder) ? basename(this.folder) : 'default';
  }

  get sandboxDir(): string {
    const given = this.terminal.get('sandbox_dir', (value, path) => {
      const folder = text(scalar(value, path), path);
      warnOfWindowsPath(folder, path, this.warn);
      return folder;
    });
    return given === undefined ? join(this.folder, 'sandboxes') : this.hostPath(given);
  }

  /** A folder of its own, because a state directory is made private, and hermes' folders must stay as they are. */
  get stateDir(): string {
    return join(this.sandboxDir, 'sandkeeper');
  }

  get image(): string {
    const given = this.terminal.get('docker_image', (value, path) => asOption('image', scalar(value, path), path));
    return given ?? DEFAULT_IMAGE;
  }

  get idleMs(): number {
    return Math.round((this.terminal.get('lifetime_seconds', seconds) ?? 300) * 1000);
  }

  get binary(): string | undefined {
    const name = 'HERMES_DOCKER_BINARY';
    const binary = variableOf(name, this.#env, this.#dotenv)?.trim() || undefined;
    this.sources[name] = binary === undefined ? 'default' : this.placeOfVariable(name);
    return binary?.includes('/') ? this.hostPath(binary) : binary;
  }

  get hostEnv(): Variables {
    return layeredVariables(this.#env, this.#dotenv);
  }

  placeOfVariable(name: string): string {
    return this.#env[name] ? 'the environment' : (this.#dotenv?.values.get(name)?.place ?? 'unset');
  }

  /** hermes ignores these too, but their author may believe that the sandbox is hardened by them. */
  #warnOfStraySettings(): void {
    this.terminal.warnOfUnknownKeys(TERMINAL_KEYS, OTHER_TERMINAL_KEYS);
    for (const [name, value] of this.#blocks) {
      const path = pathOf({ name, value });
      if (/^(proxy\.\w+|enabled|enforce_on_docker|docker_internal_network)$/.test(name))
        this.warn(`${path} is not applied: it must be indented under "proxy:".`);
      else if (/^(terminal\.|docker_|container_)\w+$/.test(name))
        this.warn(`${path} is not applied: it must be indented under "terminal:".`);
      else if (/^(terminal|proxy)$/i.test(name) && name !== name.toLowerCase())
        this.warn(`${path} is not applied: it must be spelled "${name.toLowerCase()}".`);
    }
    const known = TERMINAL_KEYS.map(variableOfKey);
    // Not every TERMINAL_*: terminal emulators set some of their own.
    const ours = Object.keys(this.hostEnv).filter((name) => /^TERMINAL_(DOCKER|CONTAINER)_\w+$/i.test(name));
    for (const name of ours.filter((name) => !known.includes(name)).slice(0, MAX_UNKNOWN_NAMES)) {
      this.warn(`${name} (${this.placeOfVariable(name)}) is not applied. ${spellingHint(name, known)}`);
    }
  }

  *#variables(key: TerminalKey): Iterable<Candidate> {
    const name = variableOfKey(key);
    const oldSpelling = key === 'backend' && entriesOf(this.#blocks.get('terminal')).get('env_type');
    if (oldSpelling) yield { name: 'terminal.env_type', value: oldSpelling };
    const inShell = this.#env[name];
    if (inShell !== undefined) yield { name, value: { content: inShell, place: 'the environment' } };
    const unreadable = this.#dotenv?.unreadable.get(name);
    if (unreadable) throw invalid(`${name} (${unreadable}) can't be read. Write it as ${name}='value'.`);
    const inFile = this.#dotenv?.values.get(name);
    if (inFile) yield { name, value: inFile };
  }

  /** As in hermes, a reference to a variable that is not set stays as it is. */
  #expand(value: Value, spend: ReturnType<typeof expansionBudget>): Value {
    const content = textOf(value)?.replace(/\$\{(?:env:)?(\w+)\}/g, (reference, name: string) => {
      const found = variableOf(name, this.#env, this.#dotenv);
      if (found === undefined)
        this.warn(`${value.place} refers to ${reference}, which is not set. It stays as written.`);
      return spend(found ?? reference, value.place);
    });
    return content === undefined ? value : { ...value, content };
  }
}
