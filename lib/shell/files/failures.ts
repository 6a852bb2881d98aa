import { codeOf, type FileErrorReason, messageOf, SandboxError } from '../../contract/errors.js';
import { shortageOf } from '../../host/shortage.js';

const MAX_QUOTED = 300;

const CHANGED = 'changed while it was read. Try again when nothing is writing to it';

/** How a complaint of the file scripts ends, and what to tell the user. */
const EXPLANATIONS: readonly [ending: RegExp, reason: FileErrorReason, explanation: string][] = [
  [
    /No such file or directory$|nonexistent directory$|Directory nonexistent$|: no such file$/,
    'not-found',
    "there is no such file. Check the path; a relative one starts from the default shell's directory",
  ],
  [/Is a directory$/, 'is-directory', 'it is a directory. Name a file in it'],
  [/Not a directory$|File exists$/, 'not-directory', 'a part of its path is a file, not a directory. Check the path'],
  [/Directory not empty$/, 'not-empty', 'the directory is not empty. Remove it with { recursive: true }'],
  [/Name is taken$/, 'exists', 'a file has that name. Remove it, or choose another'],
  [/Not a regular file$/, 'other', 'it is not a regular file. Use exec() for pipes and devices'],
  [/Broken link$/, 'not-found', 'it is a link that leads nowhere. Mend or remove the link'],
  [/levels of symbolic links$|link loop$/, 'other', 'it is a link that leads nowhere. Mend or remove the link'],
  [
    /Link to a folder$/,
    'exists',
    'the sandbox has a link to a folder where the tree has a folder. Upload that part by itself, or remove the link',
  ],
  [/Inside itself$/, 'other', 'a directory cannot go inside itself. Choose another place'],
  [/Link to itself$/, 'other', 'the link would replace the file that it leads to. Choose another name'],
  [/File ?name too long$/, 'other', 'a name in its path is too long. Shorten it'],
  [
    /Permission denied$|Operation not permitted$/,
    'denied',
    "permission is denied to the sandbox's user. Check the mode and owner of the file and its folders",
  ],
  [
    /Read-only file system$/,
    'denied',
    'it is on a read-only file system. Write elsewhere, or mount it without readOnly',
  ],
  [
    /No space left on device$|uota exceeded$|Wrote only \d+ of \d+ bytes$/,
    'no-space',
    'there is no space left. Delete files in the sandbox, or give it more',
  ],
  [/File too large$/, 'too-large', 'its file system holds no file of that size. Write it in parts'],
  [/Text file busy$/, 'other', 'it is a running program that can only be written in place. End the program first'],
  [/File changed$|File shrank by \d+ bytes?; padding with zeros$|^tar: short read$/, 'other', `the file ${CHANGED}`],
  [/Short transfer$/, 'other', 'the data did not arrive whole, so the file is as it was. Try again'],
];

const PACKAGES: Readonly<Record<string, string>> = { tar: 'tar', find: 'findutils' };

export const shown = (text: string): string =>
  JSON.stringify(text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text);

/** What a call was doing, which its errors begin with. */
export class Attempt {
  readonly #opening: string;
  readonly #isTree: boolean;

  /** In a tree, the file at fault may be another than the one named, so the complaint is quoted. */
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

  /** From what a script said. The last line may be only tar's summary. */
  refusal(complaint: string): SandboxError {
    const [, tool] = /^Missing tool (\w{1,16})$/.exec(complaint) ?? [];
    if (tool) {
      const fix = `Add the package ${PACKAGES[tool] ?? 'coreutils'}, or busybox, to the image`;
      return new SandboxError('UNSUPPORTED', `${this.#opening}: the sandbox has no ${tool}. ${fix}.`);
    }
    for (const line of complaint.split('\n').reverse()) {
      const [, reason, explanation] = EXPLANATIONS.find(([ending]) => ending.test(line)) ?? [];
      if (explanation) return this.failure(reason, this.#isTree ? `${explanation} (${shown(line)})` : explanation);
    }
    return this.failure('other', `it failed with ${shown(complaint)}`);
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
