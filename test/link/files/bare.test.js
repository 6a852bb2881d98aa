import { expect, test, vi } from 'vitest';
import { FileStore } from '../../../dist/state/file-store.js';
import { printed } from '../../support/inside.js';
import { mainEngine, World } from '../../support/world.js';

test("a store that can't look inside its storage is told whether a reset trashes any file", async () => {
  const world = new World(mainEngine);
  let trashData;
  const createStore = (context) => {
    const store = Object.assign(new FileStore(context), { isOpaque: true });
    trashData = vi.spyOn(store, 'trashData');
    return store;
  };
  const box = world.box({}, { backend: { ...world.backend(), createStore } });
  for (const command of ['mkdir -p a/b', 'mkdir -p a/b; ln -s none a/b/link']) {
    await printed(box, command);
    await box.reset();
  }
  expect(trashData.mock.calls.map(([, , { bare }]) => bare)).toEqual([true, false]);
});
