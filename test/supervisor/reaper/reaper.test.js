import { cpSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { containerName, keyId } from '../../../dist/policy/identity.js';
import { importImage } from '../../../fixtures/engines/engines.js';
import {
  actionsOf,
  ageRecord,
  ageTrash,
  backendWith,
  DAY,
  editJson,
  holdingHost,
  jumpClock,
  killHost,
  leaveSandbox,
  MINUTE,
  recordPath,
  removeByHand,
  storedFiles,
  ZERO_RETENTION,
} from '../../support/retention.js';
import { engines, failureOf, running, World } from '../../support/world.js';

const NOTHING = { actions: [], errors: [] };
const KINDS = ['data', 'folders', 'trash', 'records', 'holders', 'locks', 'drafts'];

const reap = (world, options) => world.supervisor(options).reap();
const keysOf = (world) =>
  world
    .containers()
    .map(({ key }) => key)
    .sort();

/** A container that was never started, with the labels of another but for some. */
function plant(world, { labels }, key, changes) {
  const exact = Buffer.from(JSON.stringify(key)).toString('base64url');
  const all = {
    ...labels,
    'sandkeeper.key': key,
    'sandkeeper.id': keyId(key),
    'sandkeeper.exact-key': exact,
    ...changes,
  };
  const flags = Object.entries(all).map(([name, value]) => `--label=${name}=${value}`);
  const name = containerName(labels['sandkeeper.scope'], key);
  return world.cli('create', `--name=${name}`, '--network=none', ...flags, world.engine.images.bash, 'sleep', '1000');
}

describe.each(engines)('on $name', (engine) => {
  describe('what nobody uses', () => {
    test('goes in steps: the container, then the data to the trash, then the trash', async () => {
      const world = new World(engine);
      await leaveSandbox(world, { retention: { dataMs: 30 * DAY } });
      ageRecord(world, 7 * DAY - 10 * MINUTE);
      expect(await reap(world)).toEqual(NOTHING);

      ageRecord(world, 10 * MINUTE);
      const removal = { key: 'key', action: 'remove-container', reason: expect.stringContaining('removeMs') };
      expect(await reap(world)).toEqual({ actions: [removal], errors: [] });
      expect(world.eventsOf('removed')).toMatchObject([{ key: 'key', reason: removal.reason }]);
      expect([world.containers(), storedFiles(world, 'data')]).toEqual([[], ['kept\n']]);

      ageRecord(world, 23 * DAY);
      expect(actionsOf(await reap(world))).toEqual(['key trash-data']);
      ageTrash(world, 7 * DAY - 10 * MINUTE);
      expect(await reap(world)).toEqual(NOTHING);
      expect([world.stored('data'), storedFiles(world, 'trash')]).toEqual([[], ['kept\n']]);

      ageTrash(world, 10 * MINUTE);
      expect(actionsOf(await reap(world))).toEqual(['key delete-trash', 'key forget']);
      expect(KINDS.flatMap((kind) => world.stored(kind))).toEqual([]);
    });

    test('is judged by its last use, not by its age', async () => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world);
      ageRecord(world, 100 * DAY);
      await leaveSandbox(world);
      expect(await reap(world)).toEqual(NOTHING);
      expect(world.containers()).toMatchObject([{ id }]);
    });

    test('does not include a sandbox that was used, after a long pause, just before its host died', async () => {
      const world = new World(engine);
      const host = world.host(
        `const box = supervisor.sandbox('key');
        await box.exec(':');
        say('idle');
        await heard();
        const { now } = Date;
        Date.now = () => now() + ${40 * DAY};
        await box.exec('echo kept >file');
        process.kill(process.pid, 'SIGKILL');`,
        { retention: { idleMs: Infinity } },
      );
      await host.hears('idle');
      ageRecord(world, 40 * DAY);
      host.tell();
      await host.ended;
      expect(await reap(world)).toEqual(NOTHING);
      expect(storedFiles(world, 'data')).toEqual(['kept\n']);
    });

    test('is removed in every state, exactly as a dry run says', async () => {
      const world = new World(engine);
      const model = await leaveSandbox(world, { key: 'running', command: 'echo kept >file; sleep 1000 &' });
      world.cli('pause', (await leaveSandbox(world, { key: 'paused' })).id);
      world.cli('kill', (await leaveSandbox(world, { key: 'exited', command: ':' })).id);
      plant(world, model, 'created');
      jumpClock(11 * MINUTE);
      const supervisor = world.supervisor({ retention: ZERO_RETENTION });

      const dry = await supervisor.reap({ dryRun: true });
      expect(world.states().sort()).toEqual(['created', 'exited', 'paused', 'running']);
      expect([world.stored('data').length, world.stored('records').length]).toEqual([3, 3]);
      expect(world.eventsOf('sweep')).toEqual([]);

      const real = await supervisor.reap();
      const lines = ({ actions }) => actions.map((action) => JSON.stringify(action)).sort();
      expect(lines(real)).toEqual(lines(dry));
      expect(actionsOf(real)).toEqual([
        'created remove-container',
        ...['delete-empty-data', 'forget', 'remove-container'].map((action) => `exited ${action}`),
        ...['paused', 'running'].flatMap((key) =>
          ['delete-trash', 'forget', 'remove-container', 'trash-data'].map((action) => `${key} ${action}`),
        ),
      ]);
      expect([world.containers(), KINDS.flatMap((kind) => world.stored(kind)), real.errors]).toEqual([[], [], []]);
    });

    test("includes a dead host's container that could not remove itself, and that host's traces", async () => {
      const world = new World(engine);
      const host = await holdingHost(world, { sandbox: { lifetime: 'session' } });
      world.cli('pause', world.containers()[0].id);
      expect(await reap(world)).toEqual(NOTHING);
      await killHost(host);
      const supervisor = world.supervisor();
      expect((await supervisor.reap()).actions).toEqual([
        { key: 'key', action: 'remove-container', reason: 'its owner is dead' },
      ]);
      await supervisor.close();
      expect([world.containers(), world.stored('holders'), world.stored('owners')]).toEqual([[], [], []]);
      expect(storedFiles(world, 'data')).toEqual(['kept\n']);
    });

    test("leaves none of an image's volumes, however its container goes", {
      meta: { differsByEngine: true },
    }, async () => {
      const world = new World(engine);
      const target = `/${world.profile}`;
      const image = importImage(engine, `localhost/${world.profile}:1`, { kind: 'ash', changes: [`VOLUME ${target}`] });
      const supervisor = world.supervisor({ sandbox: { image }, retention: { removeMs: 0 } });
      const boxes = ['stopped', 'reaped', 'by-hand'].map((key) => supervisor.sandbox(key));
      const host = await holdingHost(world, { sandbox: { image, lifetime: 'session' } });
      for (const box of boxes) expect((await box.exec(`mkdir -p ${target} && touch ${target}/file`)).exitCode).toBe(0);
      const inspected = JSON.parse(world.cli('container', 'inspect', ...world.containers().map(({ id }) => id)));
      const volumes = inspected.flatMap(({ Mounts }) =>
        Mounts.filter(({ Type }) => Type === 'volume').map(({ Name }) => Name),
      );
      // Podman can be told to make none.
      expect(volumes).toHaveLength(engine.name === 'docker' ? 4 : 0);

      await Promise.all([killHost(host), boxes[0].stop(), boxes[1].release(), boxes[2].release()]);
      removeByHand(world, world.containers().find(({ key }) => key === 'by-hand').id);
      await expect.poll(() => keysOf(world), { interval: 500 }).toEqual(['reaped']);
      expect((await supervisor.reap()).errors).toEqual([]);
      expect(world.containers()).toEqual([]);
      const left = world.cli('volume', 'ls', '--quiet').split('\n');
      expect(volumes.filter((name) => left.includes(name))).toEqual([]);
    });
  });

  describe('spared', () => {
    test('a sandbox in the middle of a long command, whatever its record says', async () => {
      const world = new World(engine);
      const { result } = await running(world.box(), 'until [ -e end ]; do sleep 0.2; done; echo finished');
      ageRecord(world, 100 * DAY);
      expect(await reap(world, { retention: ZERO_RETENTION })).toEqual(NOTHING);
      rmSync(recordPath(world));
      expect(await reap(world, { retention: ZERO_RETENTION })).toEqual(NOTHING);
      writeFileSync(join(world.stored('data')[0], 'workspace', 'end'), '');
      expect(await result).toMatchObject({ exitCode: 0, stdout: 'begun\nfinished\n' });
    });

    test("a suspended host's sandbox; but not a dead host's whose pid is in use again", async () => {
      const world = new World(engine);
      const host = await holdingHost(world);
      host.child.kill('SIGSTOP');
      jumpClock(400 * DAY);
      expect(await reap(world, { retention: ZERO_RETENTION })).toEqual(NOTHING);

      await killHost(host);
      for (const path of [...world.stored('holders'), ...world.stored('owners')])
        renameSync(path, path.replace(new RegExp(`${host.child.pid}(-\\w+)$`), `${process.pid}$1`));
      expect(world.stored('holders')).toEqual([expect.stringContaining(`.${process.pid}-`)]);
      expect(actionsOf(await reap(world, { retention: { removeMs: 0 } }))).toEqual(['key remove-container']);
    });

    test('after a reboot, the container that the user is about to resume', async () => {
      const world = new World(engine);
      const host = await holdingHost(world, {}, 'echo installed >/usr/bin/tool');
      const [{ id }] = world.containers();
      await killHost(host);
      world.cli('kill', id);
      editJson(recordPath(world), ({ usedAt }) => ({
        usedAt: { ...usedAt, boot: 'the one before', uptime: -30 * DAY },
      }));
      jumpClock(2 * DAY);
      expect(await reap(world)).toEqual(NOTHING);
      expect(await world.box().exec('cat /usr/bin/tool')).toMatchObject({ stdout: 'installed\n', recreated: false });
    });

    test('everything, when the clock jumps a year either way', async () => {
      const world = new World(engine);
      const box = world.supervisor().sandbox('trashed');
      await box.exec('echo trashed >file');
      await box.reset();
      world.cli('kill', (await leaveSandbox(world)).id);
      for (const jump of [400 * DAY, -400 * DAY]) {
        jumpClock(jump);
        expect(await reap(world)).toEqual(NOTHING);
      }
      expect([world.states(), storedFiles(world, 'trash')]).toEqual([['exited'], ['trashed\n']]);
    });

    test('a container that a sibling used after the sweep had looked', async () => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world);
      ageRecord(world, 100 * DAY);
      const backend = backendWith(world, { list: (list) => list().finally(() => leaveSandbox(world)) });
      expect(await reap(world, { backend })).toEqual(NOTHING);
      expect([world.containers()[0].id, storedFiles(world, 'data')]).toEqual([id, ['kept\n']]);
    });

    test('a container that was restarted at the last moment, and its data', async () => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world, { retention: { dataMs: 30 * DAY } });
      world.cli('kill', id);
      await expect.poll(() => world.states()).toEqual(['exited']);
      ageRecord(world, 100 * DAY);
      function remove(proceed, containers) {
        if (containers.length > 0) world.cli('start', id);
        return proceed();
      }
      expect(await reap(world, { backend: backendWith(world, { remove }) })).toEqual(NOTHING);
      expect([world.states(), storedFiles(world, 'data')]).toEqual([['running'], ['kept\n']]);
    });

    test('another profile, a copy of the state directory, and a folder that the user mounted', async () => {
      const world = new World(engine);
      const project = join(world.dir, 'project');
      mkdirSync(project);
      const { id } = await leaveSandbox(world, { sandbox: { mounts: [`${project}:/workspace`] } });
      const copy = join(world.dir, 'copy');
      cpSync(world.stateDir, copy, { recursive: true });
      await reap(world, { retention: ZERO_RETENTION, stateDir: copy });
      expect(await reap(world, { retention: ZERO_RETENTION, profile: `other-${world.profile}` })).toEqual(NOTHING);
      expect([world.containers()[0].id, world.stored('data').length]).toEqual([id, 1]);

      await reap(world, { retention: ZERO_RETENTION });
      expect([world.containers(), world.stored('data')]).toEqual([[], []]);
      expect(readFileSync(join(project, 'file'), 'utf8')).toBe('kept\n');
    });
  });

  describe('with records and labels that are not sound', () => {
    test.each([
      ['damaged', (path) => writeFileSync(path, '{"format":1,"ke')],
      ['missing', (path) => rmSync(path)],
      [
        'from the future',
        (path) => editJson(path, () => ({ usedAt: { wall: Date.now() + DAY, uptime: 0, boot: 'x' } })),
      ],
    ])('a record that is %s starts the count again', async (_, spoil) => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world);
      ageRecord(world, 100 * DAY);
      spoil(recordPath(world));
      expect(actionsOf(await reap(world))).toEqual(['key adopt']);
      expect([world.states(), storedFiles(world, 'data')]).toEqual([['running'], ['kept\n']]);

      removeByHand(world, id);
      expect(await world.box().exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: true });
    });

    test('a stopped container with no record gets a grace period, and its data a full term', async () => {
      const world = new World(engine);
      world.cli('kill', (await leaveSandbox(world)).id);
      await expect.poll(() => world.states()).toEqual(['exited']);
      rmSync(recordPath(world));
      expect(await reap(world)).toEqual(NOTHING);
      jumpClock(11 * MINUTE);
      expect(actionsOf(await reap(world))).toEqual(['key adopt', 'key remove-container']);
      expect([world.containers(), storedFiles(world, 'data')]).toEqual([[], ['kept\n']]);
    });

    test('a newer format is left untouched and reported; a label that is no id is ignored', async () => {
      const world = new World(engine);
      const model = await leaveSandbox(world);
      const path = recordPath(world);
      editJson(path, () => ({ format: 2 }));
      const record = readFileSync(path, 'utf8');
      plant(world, model, 'newer', { 'sandkeeper.format': '2' });
      plant(world, model, 'odd', { 'sandkeeper.id': '../records' });
      jumpClock(DAY);
      const supervisor = world.supervisor({ retention: ZERO_RETENTION });

      const reason = expect.stringContaining('newer sandkeeper');
      expect(await supervisor.reap()).toEqual({
        actions: [],
        errors: ['key', 'newer'].map((key) => ({ key, reason })),
      });
      const box = supervisor.sandbox('key');
      for (const call of [box.stop(), box.reset(), supervisor.sandbox('newer').stop()].map(failureOf))
        expect(await call).toMatchObject({ code: 'SPEC_CONFLICT', message: reason });
      expect(await failureOf(box.exec(':'))).toMatchObject({ code: 'SPEC_CONFLICT', message: reason });
      expect(await supervisor.list()).toMatchObject(
        ['key', 'newer'].map((key) => ({ key, state: 'unknown', next: null })),
      );
      expect([keysOf(world), storedFiles(world, 'data')]).toEqual([['key', 'newer', 'odd'], ['kept\n']]);
      expect(readFileSync(path, 'utf8')).toBe(record);
    });
  });

  describe('a sweep', () => {
    test.each(['ps', 'container'])('deletes nothing when `%s` fails, and nothing is created either', async (verb) => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world);
      const binary = world.faultyBinary(`[ "$1" != ${verb} ] || { echo 'Error: i/o timeout' >&2; echo '[]'; exit 1; }`);
      const supervisor = world.supervisor({ backend: world.backend({ binary }), retention: ZERO_RETENTION });
      expect(await failureOf(supervisor.reap())).toMatchObject({ code: 'ENGINE_UNAVAILABLE' });
      expect(await failureOf(supervisor.list())).toMatchObject({ code: 'ENGINE_UNAVAILABLE' });
      expect(await failureOf(supervisor.sandbox('key').reset())).toMatchObject({ code: 'TEARDOWN_FAILED' });
      expect(await failureOf(supervisor.sandbox('key').exec(':'))).toMatchObject({ code: 'TEARDOWN_FAILED' });
      expect([world.containers().map((found) => found.id), storedFiles(world, 'data')]).toEqual([[id], ['kept\n']]);
    });

    test('carries on past a container that will not go, and takes it next time', async () => {
      const world = new World(engine);
      const { id } = await leaveSandbox(world, { key: 'stuck' });
      await leaveSandbox(world, { key: 'free' });
      const binary = world.faultyBinary(`if [ "$1" = rm ]; then
        for word; do shift; [ "$word" = ${id} ] || set -- "$@" "$word"; done
        "$real" "$@" 2>/dev/null; echo 'Error: device or resource busy' >&2; exit 1
      fi`);
      const report = await reap(world, { backend: world.backend({ binary }), retention: ZERO_RETENTION });
      expect(report.errors).toEqual([{ key: 'stuck', reason: expect.stringContaining('resource busy') }]);
      expect(new Set(report.actions.map(({ key }) => key))).toEqual(new Set(['free']));
      expect([keysOf(world), storedFiles(world, 'data')]).toEqual([['stuck'], ['kept\n']]);

      expect((await reap(world, { retention: ZERO_RETENTION })).errors).toEqual([]);
      expect([world.containers(), world.stored('data')]).toEqual([[], []]);
    });

    test('is safe beside another', async () => {
      const world = new World(engine);
      await Promise.all(['a', 'b', 'c'].map((key) => leaveSandbox(world, { key })));
      const twice = (retention) => Promise.all([reap(world, { retention }), reap(world, { retention })]);
      const reports = await twice({ removeMs: 0, dataMs: 0 });
      const done = actionsOf({ actions: reports.flatMap(({ actions }) => actions) });
      expect(done.filter((line) => line.endsWith('trash-data'))).toEqual([
        'a trash-data',
        'b trash-data',
        'c trash-data',
      ]);
      expect([world.containers(), storedFiles(world, 'trash').length]).toEqual([[], 3]);

      reports.push(...(await twice({ dataMs: 0, trashMs: 0 })));
      expect(reports.flatMap(({ errors }) => errors)).toEqual([]);
      expect(KINDS.flatMap((kind) => world.stored(kind))).toEqual([]);
    });

    test('runs in the background, in one process for each interval', async () => {
      const world = new World(engine);
      await leaveSandbox(world, { key: 'old' });
      ageRecord(world, 8 * DAY, 'old');
      const supervisors = [1, 2, 3].map(() => world.supervisor({ reaper: true }));
      await Promise.all(supervisors.map((supervisor) => supervisor.sandbox('key').exec(':')));
      await expect.poll(() => world.eventsOf('sweep')).not.toEqual([]);
      await Promise.all(supervisors.map((supervisor) => supervisor.close()));
      await leaveSandbox(world, { reaper: true });
      expect(world.eventsOf('sweep').map(actionsOf)).toEqual([['old remove-container']]);
    });

    test('in the background warns once of an engine that is down, and goes on when it is back', async () => {
      const world = new World(engine);
      const down = join(world.dir, 'down');
      writeFileSync(down, '');
      const binary = world.faultyBinary(`[ "$1" = ps ] && [ -e ${down} ] && echo >>${down} && exit 1`);
      await world.box({}, { backend: world.backend({ binary }), reaper: { intervalMs: 200 } }).exec(':');
      await expect.poll(() => readFileSync(down).length).toBeGreaterThan(9);
      renameSync(down, `${down}.was`);
      await expect.poll(() => world.eventsOf('sweep')).not.toEqual([]);
      expect(world.eventsOf('warning').filter(({ reason }) => reason.includes('reaper'))).toHaveLength(1);
    });
  });
});
