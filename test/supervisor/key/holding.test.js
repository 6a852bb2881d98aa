import { realpathSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  ageRecord,
  DAY,
  HOUR,
  holdingHost,
  killHost,
  leaveSandbox,
  MINUTE,
  readJson,
  recordPath,
} from '../../support/retention.js';
import { failureOf, mainEngine, running, World } from '../../support/world.js';

describe.each([mainEngine])('on $name', (engine) => {
  describe('at maxSandboxes', () => {
    test('the least recently used idle persistent sandbox is let go, and keeps its container', async () => {
      const world = new World(engine);
      const supervisor = world.supervisor({ maxSandboxes: 2 });
      for (const key of ['a', 'b', 'a', 'c']) await supervisor.sandbox(key).exec(`echo ${key} >/mark`);
      const held = async () =>
        (await supervisor.list()).filter(({ holders }) => holders.length > 0).map(({ key }) => key);
      expect(await held()).toEqual(['a', 'c']);
      expect(world.eventsOf('released')).toMatchObject([{ key: 'b', reason: expect.stringContaining('maxSandboxes') }]);
      expect(await supervisor.sandbox('b').exec('cat /mark')).toMatchObject({ stdout: 'b\n', recreated: false });
      expect(await held()).toEqual(['b', 'c']);
    });

    test('with none to let go, a new one is refused until there is room', async () => {
      const world = new World(engine);
      const supervisor = world.supervisor({ maxSandboxes: 2 });
      const [busy, third] = [supervisor.sandbox('busy'), supervisor.sandbox('third')];
      await supervisor.sandbox('session', { lifetime: 'session' }).exec(':');
      await running(busy, 'sleep 1000');
      expect(await failureOf(third.exec(':'))).toMatchObject({ code: 'LIMIT_REACHED' });
      expect([world.containers().length, world.stored('data').length]).toEqual([2, 2]);
      expect(await third.stop()).toMatchObject({ container: 'absent' });
      await busy.interrupt();
      expect(await third.exec(':')).toMatchObject({ exitCode: 0 });
    });

    test('calls that race never get more than the limit', async () => {
      const world = new World(engine);
      const supervisor = world.supervisor({ maxSandboxes: 2, sandbox: { lifetime: 'session' } });
      const outcomes = await Promise.allSettled(['a', 'b', 'c', 'd'].map((key) => supervisor.sandbox(key).exec(':')));
      expect(outcomes.map(({ value, reason }) => value?.exitCode ?? reason.code)).toEqual([
        0,
        0,
        'LIMIT_REACHED',
        'LIMIT_REACHED',
      ]);
      expect(world.containers()).toHaveLength(2);
    });
  });

  describe('list()', () => {
    /** Times are compared to within five minutes, which tells every step from the others. */
    const about = (time) => expect.toSatisfy((value) => Math.abs(value - time) < 5 * MINUTE, `about ${time}`);

    test('follows a sandbox through each step, and says what comes next and when', async () => {
      const world = new World(engine);
      const key = 'telegram:-100123/7 张三';
      const supervisor = world.supervisor({ retention: { idleMs: 20 * MINUTE } });
      const box = supervisor.sandbox(key);
      expect(await supervisor.list()).toEqual([]);
      await box.exec('echo kept >file');
      const usedAt = Date.now();
      const [{ id, name }] = world.containers();
      const next = (action, inMs, option) => ({
        action,
        at: about(usedAt + inMs),
        reason: expect.stringContaining(option),
      });
      expect(await supervisor.list()).toEqual([
        {
          ...{ key, profile: world.profile, state: 'running', container: name, lifetime: 'persistent' },
          data: realpathSync(world.stored('data')[0]),
          holders: [{ id: expect.any(String), pid: process.pid }],
          lastUsedAt: about(usedAt),
          unenforced: [],
          outdated: [],
          next: next('release', 20 * MINUTE, 'idleMs'),
        },
      ]);

      await box.release();
      expect(await supervisor.list()).toMatchObject([{ holders: [], next: next('sleep', HOUR, 'sleepMs') }]);
      world.cli('stop', id);
      ageRecord(world, 2 * DAY, key);
      expect(await supervisor.list()).toMatchObject([
        { state: 'sleeping', lastUsedAt: about(usedAt - 2 * DAY), next: next('remove-container', 5 * DAY, 'removeMs') },
      ]);
      await box.stop();
      expect(await supervisor.list()).toMatchObject([{ key, state: 'absent', container: null, next: null }]);
      expect(await world.supervisor({ retention: { dataMs: 30 * DAY } }).list()).toMatchObject([
        { next: next('trash-data', 30 * DAY, 'dataMs') },
      ]);
      await box.reset();
      expect(await supervisor.list()).toEqual([]);
    });

    test("shows another process's hold for as long as it lives", async () => {
      const world = new World(engine);
      const host = await holdingHost(world);
      const supervisor = world.supervisor();
      expect(await supervisor.list()).toMatchObject([
        { holders: [{ pid: host.child.pid }], next: { action: 'release', at: null } },
      ]);
      await killHost(host);
      expect(await supervisor.list()).toMatchObject([{ holders: [], next: { action: 'sleep' } }]);
    });

    test('shows no diskMb as unenforced where the engine has no quota, since the agent keeps it', async () => {
      const world = new World(engine);
      await leaveSandbox(world, { sandbox: { diskMb: 100 } });
      expect(world.eventsOf('warning')).toEqual([]);
      expect(await world.supervisor().list()).toMatchObject([{ unenforced: [] }]);
    });

    test("keeps the later of two holders' last uses, whichever lets go last", async () => {
      const world = new World(engine);
      const [early, late] = [world.box(), world.box()];
      await early.exec(':');
      await late.exec('sleep 2');
      await late.release();
      const stored = () => readJson(recordPath(world)).usedAt.uptime;
      const before = stored();
      await early.release();
      expect(stored()).toBeGreaterThan(before - 1000);
    });
  });
});
