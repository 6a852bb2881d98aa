import { codeOf, type FileErrorReason, messageOf, SandboxError } from '../../contract/errors.js';
import { shortageOf } from '../../host/shortage.js';
import { AgentFailure, ConnectionLost } from '../wire/reply.js';

const MAX_QUOTED = 300;

const CHANGED = 'changed while it was read. Try again when nothing is writing to it';

const NOWHERE = 'it is a link that leads nowhere. Mend or remove the link';

/** What to tell the user for each code of the agent's. */
const EXPLANATIONS = new Map<string, [reason: FileErrorReason, explanation: string]>([
  [
    'ENOENT',
    ['not-found', "there is no such file. Check the path; a relative one starts from the default shell's directory"],
  ],
  ['EISDIR', ['is-directory', 'it is a directory. Name a file in it']],
  ['ENOTDIR', ['not-directory', 'a part of its path is a file, not a directory. Check the path']],
  ['ENOTEMPTY', ['not-empty', 'the directory is not empty. Remove it with { recursive: true }']],
  ['EEXIST', ['exists', 'a file has that name. Remove it, or choose another']],
  ['ELOOP', ['other', NOWHERE]],
  ['ENAMETOOLONG', ['other', 'a name in its path is too long. Shorten it']],
  [
    'EACCES',
    ['denied', "permission is denied to the sandbox's user. Check the mode and owner of the file and its folders"],
  ],
  ['EROFS', ['denied', 'it is on a read-only file system. Write elsewhere, or mount it without readOnly']],
  [
    'ENOSPC',
    ['no-space', 'there is no space left. Delete files in the sandbox, or give it more disk or a larger diskMb'],
  ],
  ['EFBIG', ['too-large', 'its file system holds no file of that size. Write it in parts']],
  ['ETXTBSY', ['other', 'it is a running program that can only be written in place. End the program first']],
  ['EBUSY', ['other', 'it is a mount, which stays where it is. Change what it holds instead']],
  ['not-regular', ['other', 'it is not a regular file. Use exec() for pipes and devices']],
  ['broken-link', ['not-found', NOWHERE]],
  [
    'link-to-folder',
    [
      'exists',
      'the sandbox has a link to a folder where the tree has a folder. Upload that part by itself, or remove the link',
    ],
  ],
  ['inside-itself', ['other', 'a directory cannot go inside itself. Choose another place']],
  ['link-to-itself', ['other', 'the link would replace the file that it leads to. Choose another name']],
  ['dots', ['other', 'its path ends in a dot or two. Give the name of the folder']],
  ['changed', ['other', `the file ${CHANGED}`]],
  ['cut-short', ['other', 'the data did not arrive whole, so the file is as it was. Try again']],
  [
    'too-many-watches',
    ['other', "the sandbox has 16 watches, or the machine's fs.inotify.max_user_instances is reached. Close one"],
  ],
  [
    'too-many-folders',
    [
      'too-large',
      "it has over 8192 folders, or the machine's fs.inotify.max_user_watches is reached. Watch a part of it",
    ],
  ],
]);

export const shown = (text: string): string =>
  JSON.stringify(text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text);

/** What a call was doing, which its errors begin with. */
export class Attempt {
  readonly #opening: string;
  readonly #isTree: boolean;

  /** In a tree, the file at fault may be another than the one named, so the agent's message is quoted. */
  constructor(action: string, { isTree = false } = {}) {
    this.#opening = `Could not ${action}`;
    this.#isTree = isTree;
  }

  static on(verb: string, path: string): Attempt {
    return new Attempt(`${verb} ${JSON.stringify(path)} in the sandbox`);
  }

  failure(reason: FileErrorReason | undefined, explanation: string, cause?: unknown): SandboxError {
    return new SandboxError('FILE_ERROR', `${this.#opening}: ${explanation}.`, { reason, cause });
  }

  /** For the failure of a call. One that has not begun is returned as it is. */
  explain(error: unknown): unknown {
    if (error instanceof ConnectionLost) return this.cutShort();
    if (!(error instanceof AgentFailure)) return error;
    const [reason, explanation] = EXPLANATIONS.get(error.code) ?? [];
    if (!explanation) return this.failure('other', `it failed with ${shown(error.message)}`, error);
    return this.failure(reason, this.#isTree ? `${explanation} (${shown(error.message)})` : explanation, error);
  }

  cutShort(): SandboxError {
    return this.failure('other', 'the sandbox was stopped, let go or lost first. Try again');
  }

  /** For an error of this machine's file system. Any other is returned as it is. */
  onHost(error: unknown): unknown {
    if (error instanceof SandboxError || codeOf(error) === undefined) return error;
    const explanation = `${shown(messageOf(error))} on the host. Check the path there, its permissions and its disk`;
    return shortageOf(error) ?? this.failure(undefined, explanation, error);
  }

  changed(path?: string): SandboxError {
    return this.failure('other', `${path === undefined ? 'it' : shown(path)} ${CHANGED}`);
  }

  malformed(what: string): SandboxError {
    return this.failure('other', `the sandbox sent ${what}. Check what runs in it, or stop() it`);
  }

  tooLarge(what: string, fix = 'Copy it in parts, or as one archive'): SandboxError {
    return this.failure('too-large', `it is too large, with ${what}. ${fix}`);
  }
}
