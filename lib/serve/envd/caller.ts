import { posix } from 'node:path';
import type { UserOption } from '../../index.js';
import { HttpError, hasCode } from '../http/failure.js';
import type { Tenant } from '../sandboxes/tenant.js';
import type { Call } from './connect.js';

/** The account that E2B's images run as. */
const E2B_USER = 'user';

/** By user, and by `.` or `~`. */
const places = new WeakMap<Tenant, Map<string, string>>();

/** One request's user in one sandbox. */
export class Caller {
  readonly tenant: Tenant;
  readonly as: UserOption;

  constructor(tenant: Tenant, user: string | undefined) {
    this.tenant = tenant;
    this.as = user ? { user } : {};
  }

  /** Code that was written for E2B names its account, which stands for the sandbox's own unless the image has it. */
  static async named(tenant: Tenant, user: string | undefined): Promise<Caller> {
    if (user !== E2B_USER) return new Caller(tenant, user);
    const isThere = await tenant.box.files.stat('/', { user }).then(
      () => true,
      (error) => (hasCode(error, 'INVALID_OPTION') || hasCode(error, 'UNSUPPORTED') ? false : Promise.reject(error)),
    );
    return new Caller(tenant, isThere ? user : undefined);
  }

  /** The SDKs name the user as HTTP's basic scheme does, with no password. */
  static of({ req, var: { tenant } }: Call): Promise<Caller> {
    const [, encoded = ''] = /^Basic (.*)$/i.exec(req.header('authorization') ?? '') ?? [];
    return Caller.named(tenant, Buffer.from(encoded, 'base64').toString().split(':')[0]);
  }

  /** Answers name files by their whole paths. As with E2B, `..` is resolved before any link. */
  async resolve(path: string): Promise<string> {
    if (path.startsWith('/')) return posix.resolve(path);
    const isHome = /^~(\/|$)/.test(path);
    return posix.join(await this.#placeOf(isHome ? '~' : '.'), path.slice(isHome ? 1 : 0), '.');
  }

  async #placeOf(cwd: string): Promise<string> {
    const [known, name] = [places.get(this.tenant) ?? new Map<string, string>(), `${cwd}${this.as.user ?? ''}`];
    const options = { ...this.as, cwd, shell: false, timeoutMs: 20_000, maxOutputBytes: 0 } as const;
    const place =
      known.get(name) ?? (await this.tenant.box.exec(':', options).then((it) => it.exitCode === 0 && it.cwd));
    if (!place) throw new HttpError(400, `The sandbox could not enter the folder ${cwd}. Give a whole path.`);
    places.set(this.tenant, known.set(name, place));
    return place;
  }
}
