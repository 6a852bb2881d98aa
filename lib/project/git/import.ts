// Contents reach git as a stream for `git fast-import`, and never as files that it might take for its own.
import { raw } from '../../link/files/entry.js';
import type { Version } from '../change.js';
import type { Git } from './git.js';

/** Byte strings. A person is `Name <address> seconds zone`. */
export interface Heading {
  author: string;
  committer: string;
  message: string;
}

/** A version, a blob that git has already, or nothing. */
export type Content = Version | { mode: number; id: string } | undefined;

export interface NewCommit extends Heading {
  files: Iterable<readonly [path: string, content: Content]>;
  /** It has no parent, even if another commit comes before it. */
  isRoot?: boolean;
}

const REF = 'refs/sandkeeper/import';

const quoted = (path: string): string =>
  `"${path.replace(/[^ !#-[\]-~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`)}"`;

/** Makes a chain of commits, and gives their ids. No ref is written. */
export async function importCommits(
  git: Git,
  parent: string | undefined,
  commits: readonly NewCommit[],
): Promise<string[]> {
  const parts: Buffer[] = [];
  const say = (line: string): unknown => parts.push(raw(`${line}\n`));
  const give = (data: Buffer): unknown => parts.push(raw(`data ${data.length}\n`), data, raw('\n'));
  for (const [index, { author, committer, message, files, isRoot }] of commits.entries()) {
    if (isRoot) say(`reset ${REF}`);
    say(`commit ${REF}\nmark :${index + 1}\nauthor ${author}\ncommitter ${committer}`);
    give(raw(message));
    if (index === 0 && parent) say(`from ${parent}`);
    const all = [...files];
    for (const [path, content] of all) if (!content) say(`D ${quoted(path)}`);
    for (const [path, content] of all) {
      if (content) say(`M ${content.mode.toString(8)} ${'id' in content ? content.id : 'inline'} ${quoted(path)}`);
      if (content && 'data' in content) give(content.data);
    }
    say(`\nget-mark :${index + 1}`);
  }
  say(`reset ${REF}\n\ndone`);
  const settings = ['-c', 'fastimport.unpackLimit=0', '-c', 'pack.compression=1'];
  const ids = await git.text([...settings, 'fast-import', '--quiet', '--done'], { input: Buffer.concat(parts) });
  return ids === '' ? [] : ids.split('\n');
}
