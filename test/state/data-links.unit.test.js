import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { keyId } from '../../dist/policy/identity.js';
import { FileStore } from '../../dist/state/file-store.js';
import { NEVER } from '../../dist/util/abort.js';
import { scratchFolder } from '../support/world.js';

const ID = keyId('key');
const RESET = { reason: 'reset' };

let owners = 0;

function open(stateDir = scratchFolder()) {
  const store = new FileStore({ stateDir, profile: 'default', owner: `${process.pid}-${++owners}` });
  onTestFinished(() => store.close(true));
  store.identity();
  const root = join(stateDir, 'profiles', readdirSync(join(stateDir, 'profiles'))[0]);
  const left = () => ['data', 'folders'].flatMap((kind) => readdirSync(join(root, kind)));
  return { store, stateDir, root, left, link: join(root, 'data', ID) };
}

async function write(store, text) {
  const { source } = await store.prepareData(ID, NEVER);
  writeFileSync(join(source, 'workspace/note'), text);
  return source;
}

const noteIn = (folder) => readFileSync(join(folder, 'workspace/note'), 'utf8');
const sourceIn = async (store) => (await store.read(ID)).data?.source;

test("no data folder has a path or a parent that an earlier one had, an older release's included", async () => {
  const { store, link, left } = open();
  mkdirSync(join(link, 'workspace'), { recursive: true });
  const sources = [await write(store, 'old')];
  expect(sources).toEqual([link]);
  for (const text of ['first', 'second']) {
    await store.trashData(ID, NEVER, RESET);
    sources.push(await write(store, text));
  }
  await store.trashData(ID, NEVER, RESET);
  sources.push((await store.prepareData(ID, NEVER)).source);
  expect([await store.deleteEmptyData(ID, NEVER), left()]).toEqual([true, []]);

  const trash = await store.listTrash();
  await store.restoreData(trash.find(({ location }) => noteIn(location) === 'old'));
  sources.push(await sourceIn(store));
  expect([noteIn(sources.at(-1)), new Set(sources.map(dirname)).size]).toEqual(['old', 5]);
  const [other] = await store.listTrash();
  await expect(store.restoreData(other)).rejects.toMatchObject({ code: 'FILE_ERROR' });
  expect([noteIn(await sourceIn(store)), (await store.listTrash()).length]).toEqual(['old', 2]);
});

test('a link that a killed host left is no data, and gives way to new data or to a sweep', async () => {
  const { store, left } = open();
  rmSync(await write(store, 'first'), { recursive: true });
  expect(await sourceIn(store)).toBeUndefined();
  rmSync(await write(store, 'second'), { recursive: true });
  const unlock = await store.tryLock(ID, NEVER);
  await store.tidy(NEVER);
  expect(left()).toHaveLength(2);
  await unlock();
  await store.tidy(NEVER);
  expect(left()).toEqual([]);
});

test('data whose link an older release moved to the trash can be restored, deleted, or swept there', async () => {
  const { store, root, link, left } = open();
  const resetAsBefore = async (text) => {
    await write(store, text);
    mkdirSync(join(root, 'trash'), { recursive: true });
    renameSync(link, join(root, 'trash', `${ID}.${text}`));
    return (await store.listTrash())[0];
  };
  await store.restoreData(await resetAsBefore('restored'));
  await store.tidy(NEVER);
  expect([noteIn(await sourceIn(store)), await store.listTrash()]).toEqual(['restored', []]);

  await store.deleteTrash(await resetAsBefore('deleted'), async () => {}, NEVER);
  expect([left(), await store.listTrash()]).toEqual([[], []]);

  await resetAsBefore('swept');
  await store.tidy(NEVER);
  const trash = await store.listTrash();
  expect(trash.filter(({ empty }) => !empty).map(({ location }) => noteIn(location))).toEqual(['swept']);
  for (const item of trash) await store.deleteTrash(item, async () => {}, NEVER);
  expect([left(), await store.listTrash()]).toEqual([[], []]);
});

test('a copy of the state directory has data of its own, though its links lead to the original', async () => {
  const { store, stateDir } = open();
  const original = await write(store, 'original');
  const copy = join(scratchFolder(), 'copy');
  cpSync(stateDir, copy, { recursive: true, filter: (path) => !path.endsWith('/owners') });
  const copied = open(copy).store;
  expect(noteIn(await sourceIn(copied))).toBe('original');
  await write(copied, 'changed');
  await copied.trashData(ID, NEVER, RESET);
  expect(noteIn(original)).toBe('original');
});
