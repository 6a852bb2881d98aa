import * as z from 'zod';
import type { FileEntry, Sandbox } from '../../index.js';
import { readStart } from '../common/files.js';
import { imageFault, imageTypeOf, SIGNATURE_BYTES } from '../common/images.js';
import { naming, shownName } from '../common/names.js';
import { openToEdit } from '../common/text/edit.js';
import { readPage } from '../common/text/page.js';
import type { Connection } from './connection.js';
import { type AddTool, LARGEST_IMAGE, OUTPUT_LIMIT, READ_ONLY, type Reply } from './tool.js';

const path = z.string().min(1).describe("A path in the sandbox. A relative one starts from exec's current directory");

async function readImage(box: Sandbox, file: string, mimeType: string): Promise<Reply> {
  const bytes = await readStart(box, file, LARGEST_IMAGE + 1);
  if (bytes.length > LARGEST_IMAGE) throw new Error('The image is over 3 MiB. Use exec to make a smaller copy.');
  const fault = imageFault(bytes);
  if (fault) throw new Error(fault);
  return { images: [{ data: bytes.toString('base64'), mimeType }] };
}

async function readLines(box: Sandbox, file: string, first: number, count: number, signal: AbortSignal) {
  const { text, lines, isCut, goesOn, notes } = await readPage(
    box,
    file,
    { first, count, maxBytes: OUTPUT_LIMIT },
    signal,
  );
  const next = first + lines;
  if (lines === 0) notes.push(first === 1 ? 'The file is empty.' : `There is no line ${first}.`);
  else if (isCut)
    notes.push(
      `Line ${first} was cut after ${OUTPUT_LIMIT} bytes: use exec for the rest of it, or offset ${next} for the next.`,
    );
  else if (goesOn) notes.push(`Lines ${first} to ${next - 1}. The file goes on: use offset ${next}.`);
  return { text, notes };
}

function entryLine({ path, type, size }: FileEntry): string {
  if (type === 'directory') return `${shownName(path)}/\n`;
  return `${shownName(path)}\t${type === 'file' ? size : type}\n`;
}

export function addFileTools(addTool: AddTool, { box, shell }: Connection): void {
  /** A path is resolved once, so that all of a call is about one file. */
  async function at<T>(given: string, signal: AbortSignal, task: (file: string) => Promise<T>): Promise<T> {
    const file = await shell.resolve(given, signal);
    return naming(box, file, () => task(file));
  }

  addTool('read_file', {
    title: 'Read a file',
    description: 'Gives the text of a file, a page at a time; or shows a PNG, JPEG, GIF or WebP image.',
    inputSchema: z.object({
      path,
      offset: z.int().min(0).optional().describe('The first line, counting from 1'),
      limit: z.int().min(0).optional().describe('The most lines to give'),
    }),
    annotations: READ_ONLY,
    run: ({ path, offset, limit }, { signal }) =>
      at(path, signal, async (file) => {
        const imageType = imageTypeOf(await readStart(box, file, SIGNATURE_BYTES));
        return imageType
          ? readImage(box, file, imageType)
          : readLines(box, file, offset || 1, limit || Infinity, signal);
      }),
  });

  addTool('write_file', {
    title: 'Write a file',
    description:
      'Creates or replaces a file with exactly this text, in UTF-8, and creates its folders. To change part of a file, use edit_file.',
    inputSchema: z.object({ path, content: z.string().describe('All of its text') }),
    annotations: { idempotentHint: true, openWorldHint: false },
    run: ({ path, content }, { signal }) =>
      at(path, signal, async (file) => {
        signal.throwIfAborted();
        await box.writeFile(file, content);
        return `Wrote ${Buffer.byteLength(content)} bytes to ${shownName(file)}.`;
      }),
  });

  addTool('edit_file', {
    title: 'Edit a file',
    description:
      'Replaces an exact piece of text in a file. It must be there just once, unless replace_all is set. ' +
      "The file's encoding and line ends are kept.",
    inputSchema: z.object({
      path,
      old_text: z.string().min(1).describe('The text to replace, with its spaces'),
      new_text: z.string().describe('What takes its place'),
      replace_all: z.boolean().optional().describe('Replace it wherever it is'),
    }),
    annotations: { openWorldHint: false },
    run: ({ path, old_text, new_text, replace_all = false }, { signal }) =>
      at(path, signal, async (file) => {
        const { bytes, places } = (await openToEdit(box, file)).replace(old_text, new_text, replace_all);
        const name = shownName(file);
        if (places === 0)
          throw new Error(`old_text is not in ${name}. Use read_file, and copy the text exactly, with its spaces.`);
        if (!bytes)
          throw new Error(
            `old_text is in ${name} ${places} times. Add the text around the one you mean, or set replace_all.`,
          );
        signal.throwIfAborted();
        await box.writeFile(file, bytes);
        return `Replaced it in ${places} ${places === 1 ? 'place' : 'places'} in ${name}.`;
      }),
  });

  addTool('list_files', {
    title: 'List a folder',
    description: 'Lists a folder: each file with its size in bytes, and each folder with a "/". To search, use exec.',
    inputSchema: z.object({
      path: path.optional(),
      depth: z.int().min(1).max(10).optional().describe('How many levels to list; by default 1'),
    }),
    annotations: READ_ONLY,
    run: ({ path = '.', depth = 1 }, { signal }) =>
      at(path, signal, async (folder) => {
        const lines = (await box.files.list(folder, { depth })).map(entryLine).sort();
        const notes = [lines.length > 0 ? `In ${shownName(folder)}` : `${shownName(folder)} is empty.`];
        let [text, bytes] = ['', 0];
        for (const [index, line] of lines.entries()) {
          bytes += Buffer.byteLength(line);
          if (bytes > OUTPUT_LIMIT)
            return {
              text,
              notes: [...notes, `${lines.length - index} more were cut. List a folder further in, or less deep.`],
            };
          text += line;
        }
        return { text, notes };
      }),
  });
}
