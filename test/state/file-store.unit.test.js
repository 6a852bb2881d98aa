import { chmodSync, cpSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { keyId } from '../../dist/policy/identity.js';
import { FileStore } from '../../dist/state/file-store.js';
import { lockKey } from '../../dist/supervisor/shared/key-lock.js';
import { NEVER } from '../../dist/util/abort.js';
import { failureOf, scratchFolder } from '../support/world.js';

const ID = keyId('key');
const RECORD = { key: 'key', image: 'image', expectsContainer: true, idleMs: 0 };

let owners = 0;

function openStore(stateDir) {
  const store = new FileStore({ stateDir, profile: 'default', owner: `${process.pid}-${++owners}` });
  onTestFinished(() => store.close(true));
  return store;
}

describe('the store', () => {
  test('is private, even in a folder that was not', async () => {
    const stateDir = scratchFolder();
    chmodSync(stateDir, 0o755);
    const store = openStore(stateDir);
    await store.write(ID, RECORD, NEVER);
    await store.hold(ID, NEVER);
    const { source } = await store.prepareData(ID, NEVER);
    const root = dirname(dirname(dirname(source)));
    const modeOf = (path) => (statSync(path).mode & 0o777).toString(8);
    const folders = [stateDir, root, source, ...['records', 'holders', 'owners'].map((name) => join(root, name))];
    expect(folders.map(modeOf)).toEqual(folders.map(() => '700'));
    expect([join(stateDir, 'install.json'), join(root, 'records', `${ID}.json`)].map(modeOf)).toEqual(['600', '600']);
  });

  test('never shows a record half written', async () => {
    const stateDir = scratchFolder();
    const [reader, ...writers] = [1, 2, 3].map(() => openStore(stateDir));
    const record = { ...RECORD, image: 'x'.repeat(600_000) };
    await reader.write(ID, record, NEVER);
    for (let round = 0; round < 20; round++) {
      const writes = writers.map((writer) => writer.write(ID, record, NEVER));
      for (let look = 0; look < 3; look++) expect((await reader.read(ID)).record).toHaveProperty('key', 'key');
      await Promise.all(writes);
    }
  });

  test("gives a key's lock to one owner at a time, and a dead owner's to the next", async () => {
    const stateDir = scratchFolder();
    const dead = openStore(stateDir);
    await dead.tryLock(ID, NEVER);
    const stores = [1, 2, 3, 4, 5].map(() => openStore(stateDir));
    expect(await stores[0].tryLock(ID, NEVER)).toBeUndefined();
    const [locks] = readdirSync(join(stateDir, 'profiles')).map((name) => join(stateDir, 'profiles', name, 'locks'));
    const [claim] = readdirSync(locks);
    await dead.close(false);
    writeFileSync(join(locks, claim), '');

    const counter = join(stateDir, 'counter');
    writeFileSync(counter, '0');
    async function count(store) {
      for (let round = 0; round < 10; round++) {
        const unlock = await lockKey(store, ID, 120_000, NEVER);
        const before = Number(readFileSync(counter, 'utf8'));
        await store.read(ID);
        writeFileSync(counter, String(before + 1));
        await unlock();
      }
    }
    await Promise.all(stores.map(count));
    expect(readFileSync(counter, 'utf8')).toBe('50');
  });

  test('is the same install after a move, and never the same as a copy', () => {
    const folder = scratchFolder();
    const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((name) => join(folder, name));
    const scopeOf = (stateDir) => openStore(stateDir).identity().scope;
    const copy = (from, to) => cpSync(from, to, { recursive: true });
    const original = scopeOf(a);
    copy(a, c);
    renameSync(a, b);
    expect(scopeOf(b)).toBe(original);
    // To the path that the original had first.
    copy(b, a);
    const scopes = [a, b, c].map(scopeOf);
    expect([new Set(scopes).size, [a, b, c].map(scopeOf)]).toEqual([3, scopes]);

    renameSync(b, d);
    copy(d, b);
    expect([b, d].map(scopeOf).filter((scope) => scope === original)).toHaveLength(1);
  });

  test.each([
    ['damaged', '{"format":1', 'is damaged'],
    ['of a newer format', '{"format":2}', 'newer sandkeeper'],
  ])('refuses an install file that is %s, and leaves it', async (_, text, message) => {
    const stateDir = scratchFolder();
    writeFileSync(join(stateDir, 'install.json'), text);
    const error = await failureOf(openStore(stateDir).readAll());
    expect(error).toMatchObject({ code: 'FILE_ERROR', message: expect.stringContaining(message) });
    expect(readFileSync(join(stateDir, 'install.json'), 'utf8')).toBe(text);
  });
});
