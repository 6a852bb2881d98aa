import { expect, onTestFinished, test, vi } from 'vitest';
import { FileLink } from '../../../dist/link/files/files.js';
import { printed } from '../../support/inside.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

/** Watching has no public call yet, so this takes the link that a handle uses. */
async function sandbox() {
  const box = new World(mainEngine).box();
  const mkdir = vi.spyOn(FileLink.prototype, 'mkdir');
  onTestFinished(() => mkdir.mockRestore());
  await box.files.mkdir('seen/old');
  const [link] = mkdir.mock.contexts;
  async function watch(path, recursive) {
    const changes = [];
    const onChange = ({ type, path, isFolder }) => changes.push(`${type} ${path ?? ''}${isFolder ? '/' : ''}`);
    const place = { start: '/workspace', path };
    return { changes, ...(await link.watch(place, recursive, onChange, new AbortController().signal)) };
  }
  return { box, watch };
}

test('a watch tells each kind of change, and those below only if it is recursive', async () => {
  const { box, watch } = await sandbox();
  const [flat, deep] = [await watch('seen', false), await watch('seen', true)];
  await printed(box, '(cd seen; echo 1 >a; chmod 600 a; mv a b; rm b; mkdir old/in)');
  await box.writeFile('seen/whole', 'text');
  const first = ['created a', 'written a', 'chmod a', 'renamed a', 'created b', 'removed b'];
  await expect.poll(() => flat.changes).toEqual([...first, 'created whole', 'written whole']);
  await expect.poll(() => deep.changes).toEqual([...first, 'created old/in/', 'created whole', 'written whole']);

  await printed(box, 'mkdir -p made/in; : >made/in/file; mv made seen/new; mv seen/old away');
  await expect
    .poll(() => deep.changes.slice(9))
    .toEqual(['created new/', 'created new/in/', 'created new/in/file', 'renamed old/']);
  await printed(box, ': >away/unseen; rm seen/new/in/file');
  await expect.poll(() => deep.changes.slice(13)).toEqual(['removed new/in/file']);

  await flat.close();
  await expect(flat.ended).resolves.toBeUndefined();
  await box.files.remove('seen', { recursive: true });
  expect(await failureOf(deep.ended)).toMatchObject({ code: 'FILE_ERROR', reason: 'not-found' });
});

test('a watch is refused for what is no folder and past the limit, and ends with its sandbox', async () => {
  const { box, watch } = await sandbox();
  expect(await failureOf(watch('none', false))).toMatchObject({ reason: 'not-found' });
  expect(await failureOf(watch('/etc/passwd', false))).toMatchObject({ reason: 'not-directory' });
  const [first] = await Promise.all(Array.from({ length: 16 }, () => watch('seen', false)));
  expect((await failureOf(watch('seen', false))).message).toContain('16 watches');
  await first.close();
  const last = await watch('seen', false);
  await box.stop();
  expect((await failureOf(last.ended)).message).toContain('stopped, let go or lost');
});
