// A sandbox may have written any of these files. So nothing outside the user's mounts is ever opened, only looked for.
import { constants } from 'node:fs';
import { open, readlink, realpath, stat } from 'node:fs/promises';
import { dirname, isAbsolute, join, posix, resolve } from 'node:path';
import type { Mount } from '../../contract/spec.js';
import { isWithin } from '../../policy/layout.js';

const MOST_BYTES = 16 * 1024;
/** git follows alternates of alternates this far. */
const MOST_DEPTH = 5;
const MOST_ALTERNATES = 8;

/** One path, as the host has it and as git in the sandbox would look for it. */
interface Place {
  host: string;
  inside: string;
}

/** A folder that git needs, and how the file that leads there spells it. */
interface Need extends Place {
  isRelative: boolean;
}

const holds = (folder: string, path: string): boolean => folder === '/' || isWithin(path, folder);

const orNothing = <T>(work: Promise<T>): Promise<T | undefined> => work.catch(() => undefined);

const follow = (from: Place, path: string): Need => ({
  host: resolve(from.host, path),
  inside: posix.resolve(from.inside, path),
  isRelative: !isAbsolute(path),
});

/** The host's folders as one sandbox is going to see them. */
class View {
  readonly #mounts: readonly Mount[];

  constructor(mounts: readonly Mount[]) {
    this.#mounts = mounts.toSorted((a, b) => b.target.length - a.target.length);
  }

  mountOver(inside: string): Mount | undefined {
    return this.#mounts.find(({ target }) => isWithin(inside, target));
  }

  /** The host's real path for one in the sandbox, unless that is no part of a mount. */
  async hostPath(inside: string): Promise<string | undefined> {
    const mount = this.mountOver(inside);
    if (mount?.type !== 'bind') return undefined;
    const [root, path] = await Promise.all(
      [mount.source, join(mount.source, posix.relative(mount.target, inside))].map((each) => orNothing(realpath(each))),
    );
    return root && path && holds(root, path) ? path : undefined;
  }

  async read(inside: string): Promise<string> {
    const path = await this.hostPath(inside);
    if (!path || !(await orNothing(stat(path)))?.isFile()) return '';
    const file = await orNothing(open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK));
    const found = await (file &&
      orNothing(file.read({ buffer: Buffer.alloc(MOST_BYTES) })).finally(() => file.close()));
    return found?.buffer.toString('utf8', 0, found.bytesRead) ?? '';
  }

  /** Whether the host has it and the sandbox won't. `sign` is what such a folder of git's holds. */
  async lacks({ host, inside }: Place, sign: string): Promise<boolean> {
    // Nothing can be told of a volume's contents.
    if (this.mountOver(inside)?.type === 'volume' || (await this.hostPath(posix.join(inside, sign)))) return false;
    return (await orNothing(stat(join(host, sign)))) !== undefined;
  }
}

async function missingAlternate(view: View, objects: Place, depth = 0): Promise<Need | undefined> {
  const lines = (await view.read(`${objects.inside}/info/alternates`)).split('\n');
  for (const line of lines.filter((each) => /^[^#]/.test(each)).slice(0, depth === 0 ? MOST_ALTERNATES : 2)) {
    const borrowed = follow(objects, line);
    if (await view.lacks(borrowed, 'pack')) return borrowed;
    const further = depth < MOST_DEPTH && (await missingAlternate(view, borrowed, depth + 1));
    if (further) return further;
  }
  return undefined;
}

async function missingFor(view: View, mount: Mount): Promise<{ kind: string; need: Need } | undefined> {
  const top = { host: (await orNothing(realpath(mount.source))) ?? mount.source, inside: mount.target };
  const dotGit = follow(top, '.git');
  if (view.mountOver(dotGit.inside) !== mount) return undefined;
  const link = await orNothing(readlink(dotGit.host));
  const pointer = link ?? /^gitdir: (.+?)\r?$/m.exec(await view.read(dotGit.inside))?.[1];
  const own = pointer === undefined ? dotGit : follow(top, pointer);
  const isWorktree = /\/worktrees\/[^/]+$/.test(own.host);
  const common = isWorktree ? { ...follow(own, '../..'), isRelative: own.isRelative } : own;
  if (pointer !== undefined && (await view.lacks(common, 'HEAD'))) {
    const other = /\/modules\//.test(own.host) ? 'is a git submodule, whose repository is' : 'has its git repository';
    return { kind: isWorktree ? 'is a git worktree, whose repository is' : other, need: common };
  }
  const need = await missingAlternate(view, follow(common, 'objects'));
  return need && { kind: "borrows git's objects from another repository, which has them", need };
}

function sharedFolder(folder: string, path: string): string {
  return holds(folder, path) ? folder : sharedFolder(dirname(folder), path);
}

/** Why git would not work in one of the mounts, and what to do about it. Nothing more is ever mounted unasked. */
export async function gitFaultOf(mounts: readonly Mount[]): Promise<string | undefined> {
  const view = new View(mounts);
  for (const mount of mounts.filter(({ type }) => type === 'bind')) {
    const { kind, need } = (await missingFor(view, mount)) ?? {};
    if (!need) continue;
    const quoted = JSON.stringify;
    const mountMore = need.isRelative
      ? `mount ${quoted(sharedFolder(mount.source, need.host))}, which holds both, in its place`
      : `add the mount ${quoted(`${need.host}:${need.inside}`)}, which gives the sandbox all of that repository`;
    const isFolder = (await orNothing(stat(join(mount.source, '.git'))))?.isDirectory();
    const hiding = quoted(`${isFolder ? 'no-git' : '/dev/null'}:${mount.target}/.git:ro`);
    return `The mount source ${mount.source} ${kind} in ${quoted(need.host)}. That is not mounted, so git would fail in ${mount.target}. Mount a clone of its own instead; or ${mountMore}; or, to do without git, add the mount ${hiding}.`;
  }
  return undefined;
}
