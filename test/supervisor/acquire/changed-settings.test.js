import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { leaveSandbox } from '../../support/retention.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

describe.each([mainEngine])('on $name', (engine) => {
  const idsOf = (world) => world.containers().map(({ id }) => id);
  const conflict = (pattern) => ({ code: 'SPEC_CONFLICT', message: expect.stringMatching(pattern) });

  test('an unused container is replaced when its image, network, shared memory, mounts or variables change', async () => {
    const world = new World(engine);
    const shared = join(world.dir, 'shared');
    mkdirSync(join(shared, 'inside'), { recursive: true });
    await leaveSandbox(world);
    const changes = [
      [{ image: engine.images.ash }, 'command -v bash || echo no bash', 'no bash'],
      [{ network: false }, 'ls /sys/class/net | grep -c eth', '0'],
      [{ shmMb: 128 }, "df -Pm /dev/shm | awk 'NR == 2 { print $2 }'", '128'],
      [{ mounts: [`${shared}:/shared`] }, 'ls /shared', 'inside'],
      [{ env: { MODE: 'new' } }, 'echo $MODE', 'new'],
    ];
    const sandbox = {};
    for (const [change, probe, answer] of changes) {
      const box = world.box(Object.assign(sandbox, change));
      expect(await box.exec(`cat file; ${probe}`)).toMatchObject({ stdout: `kept\n${answer}\n`, recreated: true });
      expect(world.eventsOf('removed').at(-1).reason).toBe(`its settings changed (${Object.keys(change)})`);
      await box.release();
    }
    expect(world.states()).toEqual(['running']);
  });

  test.each([
    ['missing', { image: 'localhost/mistyped:1', pull: 'never' }],
    ['not in its registry', { image: 'localhost:1/mistyped:1' }],
    ['not to be pulled anew', { image: 'localhost:1/mistyped:1', pull: 'always' }],
  ])('it is kept, with what was installed in it, if the new image is %s', async (_, change) => {
    const world = new World(engine);
    const box = world.box();
    await box.exec('echo installed >/etc/tool');
    await box.release();
    expect(await failureOf(world.box(change).exec('true'))).toMatchObject({ code: 'IMAGE_UNAVAILABLE' });
    expect(await box.exec('cat /etc/tool')).toMatchObject({ stdout: 'installed\n', recreated: false });
  });

  test('one that is held gives a conflict that names the settings and no value', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor();
    await supervisor.sandbox('key').exec(':');
    const ids = idsOf(world);
    const changed = { shmMb: 16, env: { TOKEN: 'hush' } };
    for (const box of [world.box(changed), supervisor.sandbox('key', changed)]) {
      const error = await failureOf(box.exec(':'));
      expect(error).toMatchObject(conflict(/\(shmMb, env\).*process/));
      expect(error.message).not.toContain('hush');
    }
    expect(await supervisor.sandbox('key').exec(':')).toMatchObject({ exitCode: 0, recreated: false });
    expect(idsOf(world)).toEqual(ids);
  });

  test('one with a job gives a conflict until the job is killed', async () => {
    const world = new World(engine);
    const first = world.box();
    await first.spawn('sleep 1000');
    await first.release();
    const box = world.box({ network: false });
    expect(await failureOf(box.exec(':'))).toMatchObject(conflict(/\(network\).*a job/));
    const [job] = await box.jobs();
    expect(await job.kill()).toMatchObject({ state: 'killed' });
    expect(await box.exec(':')).toMatchObject({ exitCode: 0, recreated: true });
    expect(idsOf(world)).toHaveLength(1);
  });

  test('a sleeping one is replaced too, by a container of another lifetime', async () => {
    const world = new World(engine);
    world.cli('kill', (await leaveSandbox(world)).id);
    expect(await world.box({ lifetime: 'session' }).exec('cat file')).toMatchObject({
      stdout: 'kept\n',
      recreated: true,
    });
    expect(world.containers().map(({ labels }) => labels['sandkeeper.lifetime'])).toEqual(['session']);
  });

  test('what is not fixed at creation changes nothing, nor does the order of variables', async () => {
    const world = new World(engine);
    const { id } = await leaveSandbox(world, { sandbox: { env: { A: 1, B: true } } });
    const sandbox = {
      env: { B: 'true', A: '1' },
      timeoutMs: 99_000,
      cwd: '/tmp',
      pull: 'never',
      forwardEnv: ['TOKEN'],
    };
    const box = world.box(sandbox, { retention: { sleepMs: Infinity }, hostEnv: { TOKEN: 'rotated' } });
    expect(await box.exec('echo $TOKEN')).toMatchObject({ stdout: 'rotated\n', recreated: false });
    expect(idsOf(world)).toEqual([id]);
  });
});
