import { BaseSandbox, type EditResult, type ReadResult } from 'deepagents';
import { messageOf } from '../../contract/errors.js';
import type { Sandbox } from '../../index.js';
import { notesOn, withNotes } from '../common/endings.js';
import { BaseDirectory, reasonOf } from '../common/files.js';
import { imageFault, imageTypeOf, isImageType } from '../common/images.js';
import { hintAtName, naming } from '../common/names.js';
import { keepNews } from '../common/news.js';
import { openToEdit } from '../common/text/edit.js';
import { readPage } from '../common/text/page.js';
import { downloadFiles, uploadFiles } from './transfers.js';

const LARGEST_PAGE = 1024 * 1024;
/** The framework's tool knows an empty file by these words. */
const EMPTY = 'System reminder: File exists but has empty contents';

/** The framework's file tools. Most are commands whose output it parses, so no note may be added to that. */
export class FileTools extends BaseSandbox {
  readonly id: string;
  readonly #box: Sandbox;
  readonly #base: BaseDirectory;

  constructor(box: Sandbox) {
    super();
    this.id = box.key;
    this.#box = box;
    this.#base = new BaseDirectory(box);
  }

  async execute(command: string) {
    // In a UTF-8 locale, grep takes a file in another encoding for binary, and gives none of its lines.
    const options = { shell: false as const, env: { LC_ALL: 'C' }, mergeOutput: true, truncationMarker: true };
    const result = keepNews(this.#box, await this.#box.exec(command, options));
    const output = withNotes(result.stdout, result.exitCode === 0 ? [] : notesOn(result));
    return { output, exitCode: result.exitCode, truncated: result.truncated };
  }

  uploadFiles(files: [string, Uint8Array][]) {
    return uploadFiles(this.#box, this.#base, files);
  }

  downloadFiles(paths: string[]) {
    return downloadFiles(this.#box, this.#base, paths);
  }

  override async read(path: string, offset = 0, limit = 500): Promise<ReadResult> {
    // Asked for no lines, the framework only says what the file's name makes it, and fetches it if that is not text.
    const typed = await super.read(path, 0, 0);
    if (typed.error) return { error: `${typed.error}.${await hintAtName(this.#box, await this.#base.resolve(path))}` };
    if (typed.content instanceof Uint8Array) {
      if (!isImageType(typed.mimeType)) return typed;
      const bytes = Buffer.from(typed.content);
      const error = imageFault(bytes);
      return error ? { error } : { ...typed, mimeType: imageTypeOf(bytes) };
    }
    if (!(limit >= 1)) return typed;
    return this.#at(path, async (file) => {
      return { ...typed, ...(await this.#readLines(file, Math.max(Math.floor(offset) || 0, 0), Math.floor(limit))) };
    });
  }

  override edit(path: string, oldText: string, newText: string, replaceAll = false): Promise<EditResult> {
    return this.#at(path, async (file) => {
      const text = await openToEdit(this.#box, file);
      if (oldText === '' && text.text !== '') return { error: 'oldString must not be empty unless the file is empty' };
      const { places, bytes } =
        oldText === ''
          ? { places: Math.min(newText.length, 1), bytes: text.withText(newText) }
          : text.replace(oldText, newText, replaceAll);
      if (!bytes && places === 0) return { error: `String not found in file '${path}'` };
      if (!bytes) return { error: `Multiple occurrences found in '${path}'. Use replaceAll=true to replace all.` };
      await this.#box.writeFile(file, bytes);
      return { path, filesUpdate: null, occurrences: places };
    });
  }

  async #readLines(file: string, offset: number, count: number): Promise<ReadResult> {
    const range = { first: offset + 1, count, maxBytes: LARGEST_PAGE };
    const { text, lines, isCut, goesOn, notes } = await readPage(this.#box, file, range);
    if (lines === 0) return offset === 0 ? { content: EMPTY } : { error: `There is no line ${offset + 1}.` };
    if (isCut) notes.push('The line was cut here. Use a command for the rest of it.');
    // On the last line, since the framework drops any line past the limit.
    const content = notes.length > 0 ? `${text.replace(/\r?\n$/, '')} [${notes.join(' ')}]` : text;
    const endLine = offset + lines;
    return { content, startLine: offset + 1, endLine, ...(goesOn ? { nextOffset: endLine } : { totalLines: endLine }) };
  }

  async #at<T>(path: string, task: (file: string) => Promise<T>): Promise<T | { error: string }> {
    const file = await this.#base.resolve(path);
    try {
      return await naming(this.#box, file, () => task(file));
    } catch (error) {
      if (reasonOf(error) === undefined) throw error;
      return { error: reasonOf(error) === 'not-found' ? `File not found. ${messageOf(error)}` : messageOf(error) };
    }
  }
}
