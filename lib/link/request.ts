import { digest } from '../policy/identity.js';

/** What a shell is asked to run. */
export interface Request {
  command: string;
  /** The sandbox's first directory. */
  start: string;
  /** Whose state to start from. */
  shell?: string;
  /** What the command changes in that state is kept. */
  saves?: boolean;
  /** stderr goes where stdout does. */
  mergesOutput?: boolean;
  /** For a live process: its own end kills nothing else. */
  keepsBackground?: boolean;
  /** Who runs it, if not the sandbox's own user. */
  user?: string | undefined;
  cwd?: string;
  /** Values for this command alone. */
  env?: Readonly<Record<string, string>>;
  /** The host's values. Saved state may refer to them. */
  forwarded?: Readonly<Record<string, string>>;
}

/** The name of a shell's folder. Its own name may be any text. */
export const shellId = (name: string): string => (name === 'default' ? name : digest(16, 'shell', name));

export function forAgent({ shell, ...request }: Request): object {
  return { ...request, shell: shell === undefined ? undefined : shellId(shell) };
}
