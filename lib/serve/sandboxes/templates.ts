import { type Sandbox, SandboxError, type SandboxOptions, type Supervisor } from '../../index.js';
import { HttpError, messageOf } from '../http/failure.js';
import { type Entry, keyOf, type Secrets } from './entry.js';
import { narrow } from './network.js';

/** What the SDKs ask for when they are given no template. */
const DEFAULT_NAMES = ['base', 'code-interpreter-v1'];

export interface Setup {
  box: Sandbox;
  /** A container can't change from one to another. */
  networkKind: 'rules' | 'public' | boolean;
}

/** The named sets of settings. A request chooses one, and can only narrow its network. */
export class Templates {
  readonly #supervisor: Supervisor;
  readonly #base: SandboxOptions;
  readonly #byName: Map<string, SandboxOptions>;

  constructor(supervisor: Supervisor, base: SandboxOptions, given: Readonly<Record<string, SandboxOptions>>) {
    this.#supervisor = supervisor;
    this.#base = base;
    this.#byName = new Map([...DEFAULT_NAMES.map((name) => [name, {}] as const), ...Object.entries(given)]);
    for (const [name, own] of this.#byName) this.#check(name, own);
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  get names(): string[] {
    return [...this.#byName.keys()];
  }

  /** 0 where the template gives no number. */
  sizeOf(name: string): { cpuCount: number; memoryMB: number; diskSizeMB: number } {
    const { cpus, memoryMb, diskMb } = { ...this.#base, ...this.#byName.get(name) };
    const whole = (value: unknown): number => (Number.isFinite(value) ? Math.ceil(Number(value)) : 0);
    return { cpuCount: whole(cpus), memoryMB: whole(memoryMb), diskSizeMB: whole(diskMb) };
  }

  /** No I/O. */
  setUp({ id, template, egress }: Entry, { headersByHost }: Secrets): Setup {
    const own = this.#byName.get(template);
    if (!own)
      throw new HttpError(412, `The server no longer has the template ${template}. Add it again, or kill ${id}.`);
    const widest = own.network ?? this.#base.network ?? 'public';
    const narrowed = narrow(widest, egress, headersByHost);
    const network = narrowed ?? widest;
    return {
      box: this.#supervisor.sandbox(keyOf(id), narrowed === undefined ? own : { ...own, network }),
      networkKind: typeof network === 'object' ? 'rules' : network,
    };
  }

  #check(name: string, own: SandboxOptions): void {
    try {
      this.#supervisor.sandbox(name, own);
      if ((own.lifetime ?? this.#base.lifetime ?? 'persistent') !== 'persistent')
        throw new Error('A sandbox lives until its timeout or its kill. Drop lifetime.');
    } catch (error) {
      const code = error instanceof SandboxError ? error.code : 'INVALID_OPTION';
      throw new SandboxError(code, `The template ${name} can't be used. ${messageOf(error)}`, { cause: error });
    }
  }
}
