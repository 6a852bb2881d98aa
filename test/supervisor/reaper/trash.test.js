import {
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { actionsOf, ageRecord, DAY, leaveSandbox, storedFiles } from '../../support/retention.js';
import { engines, failureOf, World } from '../../support/world.js';

const NOBODY = 65534;

describe.each(engines)('on $name', (engine) => {
  test('restore() undoes the last reset(), from any process', async () => {
    const world = new World(engine);
    const box = world.box();
    expect(await box.restore()).toMatchObject({ restored: false, data: 'none' });
    for (const word of ['first', 'second']) {
      await box.exec(`echo ${word} >file; echo ${word} >~/file`);
      expect(await box.reset()).toMatchObject({ container: 'removed', data: 'trashed' });
    }
    expect(await box.exec('ls -A /workspace')).toMatchObject({ stdout: '', recreated: false });

    expect(await world.box().restore()).toMatchObject({ restored: true, container: 'removed', data: 'kept' });
    expect((await box.exec('cat file ~/file')).stdout).toBe('second\nsecond\n');
    expect(storedFiles(world, 'trash')).toEqual(['first\n']);
  });

  test('restore() never overwrites newer data, and a reset of nothing does not hide the one before', async () => {
    const world = new World(engine);
    const box = world.box();
    await box.exec('echo old >file');
    await box.reset();
    await box.exec('echo new >~/.hidden');
    expect(await failureOf(box.restore())).toMatchObject({
      code: 'FILE_ERROR',
      message: expect.stringContaining('newer data'),
    });
    expect(await box.exec('cat ~/.hidden; rm ~/.hidden')).toMatchObject({ stdout: 'new\n', recreated: false });

    await box.reset();
    await box.restore();
    expect((await box.exec('cat file')).stdout).toBe('old\n');
  });

  test('what the reaper trashed can be restored, and starts a full term', async () => {
    const world = new World(engine);
    await leaveSandbox(world, { retention: { dataMs: 30 * DAY } });
    ageRecord(world, 31 * DAY);
    const supervisor = world.supervisor();
    expect(actionsOf(await supervisor.reap())).toContain('key trash-data');
    expect(await supervisor.trash()).toMatchObject([{ key: 'key', reason: 'retention' }]);
    expect(await supervisor.sandbox('key').restore()).toMatchObject({ restored: true });
    expect((await supervisor.reap()).actions).toEqual([]);
    expect(storedFiles(world, 'data')).toEqual(['kept\n']);
  });

  test('trash that was half deleted is never restored, and the next sweep finishes it', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor();
    const box = supervisor.sandbox('key');
    await box.exec('echo old >file');
    await box.reset();
    renameSync(world.stored('trash')[0], `${world.stored('trash')[0]}.deleting`);
    expect([await box.restore(), await supervisor.trash()]).toMatchObject([{ restored: false }, []]);
    expect(actionsOf(await supervisor.reap())).toEqual(['key delete-trash']);
    expect(world.stored('trash')).toEqual([]);
  });

  test('deleting follows no link, and copes with any depth and any name', async () => {
    const world = new World(engine);
    const outside = join(world.dir, 'outside');
    mkdirSync(outside);
    writeFileSync(join(outside, 'file'), 'mine');
    const supervisor = world.supervisor({ retention: { trashMs: 0 } });
    const box = supervisor.sandbox('key');
    const made = await box.exec(`set -e
      ln -s ${outside} folder; ln -s ${outside}/file file; ln -s ../../../../../../outside ~/relative; mkfifo pipe
      touch -- -rf "$(printf 'line\\nbreak\\377')"
      long=$(printf %0200d 0); mkdir deep; for level in $(seq 30); do mkdir up; mv deep up/$long; mv up deep; done`);
    expect(made).toMatchObject({ exitCode: 0 });
    await box.reset();
    expect(readdirSync(join(world.stored('trash')[0], 'home', 'relative'))).toEqual(['file']);
    expect((await supervisor.reap()).errors).toEqual([]);
    expect([world.stored('trash'), readFileSync(join(outside, 'file'), 'utf8')]).toEqual([[], 'mine']);
  });

  test('a host that is not root deletes root-owned and read-only files, and still follows no link', async () => {
    const world = new World(engine);
    const outside = join(world.dir, 'outside');
    mkdirSync(outside, { mode: 0o500 });
    writeFileSync(join(outside, 'file'), 'mine');
    for (const path of [world.dir, outside]) chownSync(path, NOBODY, NOBODY);
    // Only the effective user changes. The engine's wrapper is a shell, which goes back to root, as a rootful engine is.
    const host = world.host(
      `await makeSupervisor({ stateDir: '${world.dir}/loads-modules' }).list();
      process.seteuid(${NOBODY});
      const { rmSync } = await import('node:fs');
      const mess = 'mkdir -p a/b ~/c && touch a/b/file ~/c/file && ln -s ${outside} a/link && chmod 0 a/b && chmod 555 a ~/c';
      for (const [key, user] of [['root', {}], ['own', { user: '${NOBODY}:${NOBODY}' }]]) {
        const box = supervisor.sandbox(key, user);
        say((await box.exec(mess)).exitCode);
        const [{ data }] = await supervisor.list();
        try { rmSync(data + '/workspace/a', { recursive: true }); } catch (error) { say('refused'); }
        await box.reset();
      }
      say(await supervisor.reap());`,
      { binary: engine.binary, retention: { trashMs: 0 } },
    );
    expect(await host.ended, host.stderr).toMatchObject({ code: 0 });
    const deletion = expect.objectContaining({ action: 'delete-trash' });
    expect(host.said).toEqual([0, 'refused', 0, 'refused', { actions: [deletion, deletion], errors: [] }]);
    expect([world.stored('trash'), world.stored('data')]).toEqual([[], []]);
    expect([existsSync(join(outside, 'file')), statSync(outside).mode & 0o777]).toEqual([true, 0o500]);
  });
});
