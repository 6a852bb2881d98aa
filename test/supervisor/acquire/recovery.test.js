import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Transform } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { restartDocker, startEngine, stopEngine } from '../../../fixtures/engines/engines.js';
import {
  backendWith,
  leaveSandbox,
  makeReadOnly,
  mountSmallDisk,
  removeByHand,
  storedFiles,
} from '../../support/retention.js';
import { engines, failureOf, running, World } from '../../support/world.js';

const SET_UP = 'echo kept >file; echo installed >/installed';
const LOOK = 'cat /workspace/file /installed';

/** A backend whose `verb` fails from `fail()` until `mend()`. */
function unreliable(world, ...verbs) {
  const flag = join(world.dir, 'failing');
  const binary = world.faultyBinary(
    `case $1 in ${verbs.join('|')}) [ -e ${flag} ] && echo 'Error: i/o timeout' >&2 && exit 1; esac`,
  );
  return { backend: world.backend({ binary }), fail: () => writeFileSync(flag, ''), mend: () => rmSync(flag) };
}

describe.each(engines)('on $name', (engine) => {
  describe('after a container is', () => {
    test.each(['persistent', 'session'])(
      'removed by hand, a %s sandbox loses one command, and says so once',
      async (lifetime) => {
        const world = new World(engine);
        const box = world.box({ lifetime });
        const { result } = await running(box, `${SET_UP}; echo ran >>runs; sleep 1000`);
        await expect.poll(() => storedFiles(world, 'data', 'runs')).toEqual(['ran\n']);
        removeByHand(world, world.containers()[0].id);
        expect(await result).toMatchObject({ outcome: 'lost', exitCode: null });
        expect(await box.exec(`cat runs; ${LOOK}`)).toMatchObject({ stdout: 'ran\nkept\n', recreated: true });
        expect(await box.exec(':')).toMatchObject({ exitCode: 0, recreated: false });

        removeByHand(world, world.containers()[0].id);
        expect(await box.exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: true });
        expect(world.states()).toEqual(['running']);
      },
    );

    test('removed while no process holds it, the next process is told', async () => {
      const world = new World(engine);
      removeByHand(world, (await leaveSandbox(world)).id);
      await world.supervisor().reap();
      expect(await world.box().exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: true });
    });

    test.each([
      ['disk', { stdout: 'kept\ninstalled\n', recreated: false }],
      ['memory', { stdout: 'installed\n', recreated: true }],
    ])('stopped by hand, it runs again with what a %s workspace keeps', async (workspace, next) => {
      const world = new World(engine);
      const box = world.box({ workspace });
      await box.exec(SET_UP);
      const job = await box.spawn('sleep 1000');
      const { result } = await running(box, 'sleep 1000');
      const [{ id }] = world.containers();
      world.cli('stop', id);
      expect(await result).toMatchObject({ outcome: 'lost' });
      expect(await box.exec(LOOK)).toMatchObject(next);
      expect(await job.status()).toMatchObject({ state: 'lost' });
      expect(world.containers()).toMatchObject([{ id, state: 'running' }]);
    });

    test('paused by hand, it is thawed with nothing lost, held or not, and can be stopped', async () => {
      const world = new World(engine);
      const box = world.box();
      await box.exec(SET_UP);
      const job = await box.spawn('sleep 1000');
      const [{ id }] = world.containers();
      for (const before of [() => {}, () => box.release()]) {
        await before();
        world.cli('pause', id);
        expect(await box.exec(LOOK)).toMatchObject({ stdout: 'kept\ninstalled\n', recreated: false });
        expect(world.containers()).toMatchObject([{ id, state: 'running' }]);
      }
      expect(await job.status()).toMatchObject({ state: 'running' });
      world.cli('pause', id);
      expect(await box.stop()).toMatchObject({ container: 'removed' });
      expect(world.containers()).toEqual([]);
    });

    test('silent on its connection, stop() removes it without waiting on a second one', async () => {
      const world = new World(engine);
      let connections = 0;
      let isDeaf = false;
      async function exec(open) {
        connections++;
        const stream = await open();
        const stdin = new Transform({ transform: (chunk, _, next) => next(null, isDeaf ? undefined : chunk) });
        stdin.pipe(stream.stdin);
        return { ...stream, stdin };
      }
      const box = world.box({}, { backend: backendWith(world, { exec }) });
      await box.exec(':');
      isDeaf = true;
      const opened = connections;
      expect(await box.stop()).toMatchObject({ container: 'removed' });
      expect([connections, world.containers()]).toEqual([opened, []]);
    });

    test('killed for want of memory, the next command works', { meta: { differsByEngine: true } }, async () => {
      const world = new World(engine);
      // Podman's monitor notes an OOM kill in a file in its working directory.
      const backend = world.backend({ binary: world.faultyBinary('cd "$dir"') });
      const box = world.box({ memoryMb: 64, tmpMb: 512 }, { backend });
      await box.exec(SET_UP);
      const hog = 'dd if=/dev/zero of=/dev/null bs=200M count=1';
      expect(await box.exec(hog)).toMatchObject({ outcome: 'exited', exitCode: 137 });

      // With a file as the hog, this makes the kernel choose the container's init.
      const pid = world.cli('container', 'inspect', '--format={{.State.Pid}}', world.containers()[0].id);
      writeFileSync(`/proc/${pid}/oom_score_adj`, '1000');
      expect(await box.exec('echo 0 >/proc/self/oom_score_adj; cat /dev/zero >/tmp/hog; sleep 1000')).toMatchObject({
        outcome: 'lost',
      });
      expect(await box.exec(LOOK)).toMatchObject({ stdout: 'kept\ninstalled\n', recreated: false });
    });

    test('left mounting data that was deleted, it is replaced', async () => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world);
      rmSync(world.stored('data')[0], { recursive: true });
      expect(await world.box().exec('echo new >file')).toMatchObject({ exitCode: 0, recreated: true });
      expect(storedFiles(world, 'data')).toEqual(['new\n']);
      expect(world.containers().map((container) => container.id === id)).toEqual([false]);
    });
  });

  describe('when the engine fails', () => {
    test('an inspect is not read as "gone": nothing is created or replaced', async () => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world);
      const { backend, fail, mend } = unreliable(world, 'container');
      const box = world.box({}, { backend });
      fail();
      expect(await failureOf(box.exec(':'))).toMatchObject({ code: 'ENGINE_UNAVAILABLE' });
      mend();
      expect(await box.exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: false });
      expect(world.containers()).toMatchObject([{ id }]);
    });

    test.each([
      ['release', 'session', 'data'],
      ['stop', 'persistent', 'data'],
      ['reset', 'persistent', 'trash'],
    ])('a %s() is tried again until it succeeds', async (call, lifetime, place) => {
      const world = new World(engine);
      const { backend, fail, mend } = unreliable(world, 'rm', 'unpause');
      const box = world.box({ lifetime }, { backend });
      await box.exec(SET_UP);
      // Paused, it can't remove itself. The call would thaw it, to give its jobs a TERM.
      world.cli('pause', world.containers()[0].id);
      fail();
      expect(await failureOf(box[call]())).toMatchObject({ code: 'TEARDOWN_FAILED' });
      expect([world.containers().length, storedFiles(world, 'data')]).toEqual([1, ['kept\n']]);
      mend();
      await expect
        .poll(() => [world.containers(), storedFiles(world, place)], { interval: 500 })
        .toEqual([[], ['kept\n']]);
    });

    test('a reset() that is tried again spares what another process has made since', async () => {
      const world = new World(engine);
      const { backend, fail, mend } = unreliable(world, 'rm');
      const box = world.box({}, { backend });
      await box.exec(SET_UP);
      fail();
      await failureOf(box.reset());
      const other = world.box();
      await other.reset();
      await other.exec('echo newer >file');
      mend();
      expect(await box.exec('cat file')).toMatchObject({ stdout: 'newer\n' });
      expect(storedFiles(world, 'trash')).toEqual(['kept\n']);
    });
  });

  describe('with a state directory that is', () => {
    test('read-only, creating is a clear error and stop() still works', async () => {
      const world = new World(engine);
      await leaveSandbox(world, { key: 'unheld' });
      const supervisor = world.supervisor();
      const held = supervisor.sandbox('held');
      await held.exec(':');
      makeReadOnly(world.stateDir);

      const error = { code: 'FILE_ERROR', message: expect.stringContaining('read-only') };
      expect(await failureOf(supervisor.sandbox('new').exec(':'))).toMatchObject(error);
      expect(await held.exec('echo works')).toMatchObject({ stdout: 'works\n' });
      expect(await held.stop()).toMatchObject({ container: 'removed' });
      expect(await world.supervisor().sandbox('unheld').stop()).toMatchObject({ container: 'removed', data: 'kept' });
      expect(await failureOf(supervisor.sandbox('unheld').reset())).toMatchObject(error);
      expect([world.containers(), storedFiles(world, 'data')]).toEqual([[], ['kept\n']]);
    });

    test('full, creating is a clear error and stop() still works', async () => {
      const world = new World(engine);
      const fill = mountSmallDisk(world.stateDir);
      const sandbox = { workspace: 'memory' };
      await leaveSandbox(world, { sandbox });
      fill();

      const supervisor = world.supervisor({ sandbox });
      const error = { code: 'FILE_ERROR', message: expect.stringContaining('disk is full') };
      expect(await failureOf(supervisor.sandbox('new').exec(':'))).toMatchObject(error);
      expect(await supervisor.list()).toMatchObject([{ key: 'key', state: 'running' }]);
      expect(await supervisor.sandbox('key').stop()).toMatchObject({ container: 'removed' });
      expect(world.containers()).toEqual([]);

      rmSync(join(world.stateDir, 'filler'), { recursive: true });
      expect(await supervisor.sandbox('new').exec(':')).toMatchObject({ exitCode: 0 });
    });

    test('full, a background sweep still empties the trash', async () => {
      const world = new World(engine);
      const fill = mountSmallDisk(world.stateDir);
      await world.supervisor().list();
      const item = join(dirname(world.stored('.')[0]), 'trash', `${'0'.repeat(32)}.old.deleting`);
      mkdirSync(join(item, 'workspace'), { recursive: true });
      fill();
      await world.box({}, { reaper: true }).stop();
      await expect.poll(() => world.stored('trash')).toEqual([]);
    });
  });
});

test('a restart of Docker costs the running commands and nothing else', async () => {
  const engine = startEngine('docker');
  onTestFinished(() => stopEngine(engine));
  const world = new World(engine);
  const supervisor = world.supervisor();
  const persistent = supervisor.sandbox('persistent');
  const session = supervisor.sandbox('session', { lifetime: 'session' });
  await Promise.all([persistent.exec(SET_UP), session.exec(SET_UP)]);
  const commands = await Promise.all([persistent, session].map((box) => running(box, 'sleep 1000')));
  restartDocker(engine);
  for (const { result } of commands) expect(await result).toMatchObject({ outcome: 'lost' });
  expect(await persistent.exec(LOOK)).toMatchObject({ stdout: 'kept\ninstalled\n', recreated: false });
  expect(await session.exec(LOOK)).toMatchObject({ stdout: 'kept\n', recreated: true });
  expect(world.states()).toEqual(['running', 'running']);
});
