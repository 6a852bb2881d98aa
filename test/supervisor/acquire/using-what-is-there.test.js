import { expect, test } from 'vitest';
import { leaveSandbox } from '../../support/retention.js';
import { mainEngine as engine, failureOf, World } from '../../support/world.js';

const idsOf = (world) => world.containers().map(({ id }) => id);

test('attach() wakes an offline sandbox and reads its file, without replacing it or forwarding secrets', async () => {
  const world = new World(engine);
  const supervisor = world.supervisor({ sandbox: { forwardEnv: ['TOKEN'] }, hostEnv: { TOKEN: 'secret' } });
  const box = supervisor.attach('key');
  expect([(await failureOf(box.readFile('file'))).code, world.containers()]).toEqual(['NOT_FOUND', []]);

  const { id } = await leaveSandbox(world, { sandbox: { network: false } });
  world.cli('kill', id);
  expect(String(await box.readFile('file'))).toBe('kept\n');
  expect((await box.exec('ls /sys/class/net | grep -c eth; echo "[$TOKEN]"')).stdout).toBe('0\n[]\n');
  expect((await failureOf(world.box({ onChange: 'refuse', network: true }).exec('true'))).code).toBe('SPEC_CONFLICT');
  expect(idsOf(world)).toEqual([id]);
});

test('a new image does not lock out a key that has a job, and is rolled out once the job has ended', async () => {
  const world = new World(engine);
  const old = world.box();
  await Promise.all([old.spawn('sleep 900'), old.release()]);
  const ids = idsOf(world);
  const box = world.box({ image: engine.images.ash, onChange: 'when-idle' });
  expect(await box.exec('command -v bash')).toMatchObject({ exitCode: 0, recreated: false });
  expect([idsOf(world), await world.supervisor().list()]).toMatchObject([ids, [{ outdated: ['image'] }]]);

  await (await box.jobs())[0].kill();
  await box.release();
  expect(await box.exec('command -v bash')).toMatchObject({ stdout: '', recreated: true });
  expect(await world.supervisor().list()).toMatchObject([{ outdated: [] }]);
});

test('two hosts that replace one container back and forth are told in what they differ', async () => {
  const world = new World(engine);
  for (const target of ['/a', '/b', '/a'])
    await leaveSandbox(world, { sandbox: { mounts: [`/usr/share:${target}:ro`] } });
  expect(world.eventsOf('warning')).toMatchObject([{ reason: expect.stringMatching(/back and forth.*mounts/) }]);
});
