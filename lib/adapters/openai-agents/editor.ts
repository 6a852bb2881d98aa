import { applyDiff, type Editor } from '@openai/agents-core';
import { type Sandbox, SandboxError } from '../../index.js';
import { unlessMissing } from '../common/files.js';
import { naming } from '../common/names.js';
import type { Order } from '../common/order.js';
import { openToEdit } from '../common/text/edit.js';

export function editorFor(box: Sandbox, order: Order, resolve: (path: string) => string | Promise<string>): Editor {
  const at = (path: string, task: (file: string) => Promise<void>): Promise<void> =>
    order.inTurn(async () => {
      const file = await resolve(path);
      return naming(box, file, () => task(file));
    });

  return {
    createFile: ({ path, diff }) =>
      at(path, async (file) => {
        if (await unlessMissing(box.files.stat(file)))
          throw new SandboxError('FILE_ERROR', `${path} exists already. Update it instead.`, { reason: 'exists' });
        await box.writeFile(file, applyDiff('', diff, 'create'));
      }),
    updateFile: ({ path, diff, moveTo }) =>
      at(path, async (file) => {
        const [destination, text] = [await resolve(moveTo ?? path), await openToEdit(box, file)];
        const patched = text.withPlainText(applyDiff(text.plainText, diff));
        if (destination !== file) {
          await box.files.mkdir(`${destination.slice(0, destination.lastIndexOf('/'))}/`);
          await box.files.move(file, destination);
        }
        await box.writeFile(destination, patched);
      }),
    deleteFile: ({ path }) => at(path, (file) => box.files.remove(file)),
  };
}
