import type { Sandbox } from '../../../index.js';
import { readStart } from '../files.js';
import { LARGEST_EDIT, TextFile, tooLargeToEdit } from './text-file.js';

export async function openToEdit(box: Sandbox, path: string): Promise<TextFile> {
  const bytes = await readStart(box, path, LARGEST_EDIT + 1);
  if (bytes.length > LARGEST_EDIT) throw tooLargeToEdit();
  return new TextFile(bytes);
}
