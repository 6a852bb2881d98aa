import { posix } from 'node:path';

export const ROOT_HOME = '/root';

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

/** Who the sandbox's commands run as. */
export interface SandboxUser {
  uid: number;
  gid: number;
  /** The folder that is kept as the home. */
  home: string;
}

/** What system accounts have for a home, and what else a mount of ours must not cover. */
export const NO_HOME =
  /^\/((s?bin|lib(32|64|x32)?|etc|dev|proc|sys|nonexistent|(var\/)?(run|tmp))(\/.*)?|usr(\/(s?bin|lib|local|share))?|var(\/(lib|empty))?)?$/;

export function asHome(path: string | undefined): string | undefined {
  if (!path || !/^\/[^:\p{Cc}]*$/u.test(path)) return undefined;
  const home = posix.resolve(path);
  return NO_HOME.test(home) ? undefined : home;
}

/**
 * `user` is as an engine takes it: a name or a uid, then perhaps `:` and a group. `givenHome` is the variable `HOME`.
 * A name that the image lacks is left for the engine to refuse.
 */
export function resolveUser(user: string, accounts: readonly Account[], givenHome: string | undefined): SandboxUser {
  const [who = '', group = ''] = user.split(':');
  const isNumber = (text: string): boolean => /^\d+$/.test(text);
  const account = accounts.find(({ name, uid }) => (isNumber(who) ? uid === Number(who) : name === who));
  const uid = isNumber(who) ? Number(who) : (account?.uid ?? 0);
  const gid = isNumber(group) ? Number(group) : (account?.gid ?? 0);
  return { uid, gid, home: uid === 0 ? ROOT_HOME : (asHome(givenHome) ?? asHome(account?.home) ?? ROOT_HOME) };
}

export const isUserName = (name: unknown): name is string =>
  typeof name === 'string' && /^[A-Za-z_][\w.@-]{0,63}\$?$/.test(name);
