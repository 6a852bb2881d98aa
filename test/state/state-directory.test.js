import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { keyId } from '../../dist/policy/identity.js';
import { actionsOf, DAY, leaveSandbox, readJson, storedFiles, ZERO_RETENTION } from '../support/retention.js';
import { mainEngine, PACKAGE_ROOT, World } from '../support/world.js';

describe.each([mainEngine])('on $name', (engine) => {
  test("a sweep carries on past what it can't read, and takes nothing of it", async () => {
    const world = new World(engine);
    await leaveSandbox(world);
    const root = dirname(dirname(world.stored('data')[0]));
    const odd = keyId('odd');
    mkdirSync(join(root, 'records', `${odd}.json`));
    mkdirSync(join(root, 'data', odd, 'token'), { recursive: true });
    const report = await world.supervisor({ retention: { removeMs: 0 } }).reap();
    expect(actionsOf(report)).toEqual(['key remove-container']);
    expect(report.errors).toMatchObject([{ key: odd }]);
    expect(world.stored('data')).toHaveLength(2);
  });

  test('trash with a damaged note starts its count again; with a newer one it stays', async () => {
    const world = new World(engine);
    await leaveSandbox(world);
    await world.box().reset();
    const note = join(world.stored('trash')[0], 'arrival.json');
    writeFileSync(note, '{');
    expect((await world.supervisor().reap()).actions).toEqual([]);
    expect(readJson(note)).toHaveProperty('at');
    writeFileSync(note, '{"format":2}');
    expect((await world.supervisor({ retention: ZERO_RETENTION }).reap()).actions).toEqual([]);
    expect(storedFiles(world, 'trash')).toEqual(['kept\n']);
  });

  test("a link that someone put in place of a key's folder is not followed, and a stray file is not lost", async () => {
    const world = new World(engine);
    const supervisor = world.supervisor({ retention: { dataMs: 0 } });
    await supervisor.list();
    const data = join(dirname(world.stored('.')[0]), 'data');
    const theirs = join(world.dir, 'theirs');
    for (const folder of [theirs, join(data, keyId('stray'))])
      mkdirSync(join(folder, 'workspace'), { recursive: true });
    writeFileSync(join(theirs, 'workspace', 'file'), 'mine');
    writeFileSync(join(data, keyId('stray'), 'notes'), '');
    symlinkSync(theirs, join(data, keyId('linked')));

    expect((await supervisor.reap()).actions.map(({ action }) => action)).toEqual(['trash-data', 'trash-data']);
    expect((await world.supervisor({ retention: ZERO_RETENTION }).reap()).errors).toEqual([]);
    expect([world.stored('trash'), readFileSync(join(theirs, 'workspace', 'file'), 'utf8')]).toEqual([[], 'mine']);
  });

  // The sample is what version 0.1.0 wrote. Never change it: add another for each new format.
  test('a state directory of format 1 is read, used and restored from, and its labels still match', async () => {
    const { files, labels } = readJson(join(PACKAGE_ROOT, 'fixtures', 'formats', 'state-format-1.json'));
    const world = new World(engine);
    world.profile = 'gateway';
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(join(world.stateDir, text === null ? path : dirname(path)), { recursive: true });
      if (text !== null) writeFileSync(join(world.stateDir, path), text);
    }
    const key = 'telegram:-100123/7';
    // The defaults of the version that wrote the labels.
    const supervisor = world.supervisor({ sandbox: { pids: 256, memoryMb: 0, network: true } });
    const [row, ...others] = await supervisor.list();
    expect([row, others]).toMatchObject([{ key, state: 'absent' }, []]);
    expect(row.lastUsedAt).toBeCloseTo(1_700_000_000_000, -6);
    expect((await supervisor.reap()).actions).toEqual([]);
    const told = world.supervisor({ retention: { dataMs: 30 * DAY, trashMs: 7 * DAY } });
    expect(actionsOf(await told.reap({ dryRun: true }))).toEqual([`${key} trash-data`, 'trashed delete-trash']);

    expect(await supervisor.sandbox(key).exec('cat notes ~/notes')).toMatchObject({
      stdout: 'work\nhome\n',
      recreated: true,
    });
    const digest = (...parts) => createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 24);
    const scope = digest(JSON.parse(files['install.json']).id, world.stateDir, 'gateway');
    expect(world.containers()).toMatchObject([
      {
        name: `sandkeeper-telegram-100123-7-${digest(scope, key, null)}`,
        labels: { ...labels, 'sandkeeper.scope': scope, 'sandkeeper.creation': expect.any(String) },
      },
    ]);

    const entries = await supervisor.trash();
    expect(entries).toMatchObject([{ key: 'trashed', reason: 'unknown' }]);
    await supervisor.sandbox('trashed').restore({ id: entries[0].id });
    expect((await supervisor.sandbox('trashed').readFile('notes')).toString()).toBe('old\n');
  });
});
