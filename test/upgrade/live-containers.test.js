// Containers whose main process is a shell script, and which have no agent until a host sends one.
import { totalmem } from 'node:os';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { limitsInside, printed } from '../support/inside.js';
import { engineNamed, mainEngine, running, World } from '../support/world.js';
import { importRelease } from './release.js';

const releases = {};
beforeAll(async () => {
  for (const version of ['0.1.0', '0.2.0']) releases[version] = await importRelease(version);
}, 900_000);

function oldSupervisor(version, world, options, extraArgs) {
  const { engine } = world;
  const backend = releases[version][engine.name]({ binary: engine.binary, extraArgs });
  const supervisor = releases[version].createSupervisor({ ...world.options(options), backend });
  onTestFinished(() => supervisor.close());
  return supervisor;
}

const COUNTING =
  'echo begun; until [ -e /tmp/more ]; do sleep 0.05; done; echo more; until [ -e /tmp/end ]; do sleep 0.05; done; exit 7';

describe.each([
  ['0.1.0', 'docker', {}],
  ['0.2.0', 'docker', {}],
  ['0.2.0', 'podman', { user: '1234:1234' }],
  ['0.2.0', 'docker', { user: '1234:1234' }, ['--read-only']],
])('a container of %s on %s with %j %j', (version, id, sandbox, extraArgs) => {
  test('has its files, installs, state and logs, its job goes on, and it sleeps and wakes', async () => {
    const world = new World(engineNamed(id));
    const old = oldSupervisor(version, world, { sandbox }, extraArgs);
    const install = sandbox.user ? '/tmp/tool' : '/usr/bin/tool';
    await printed(
      old.sandbox('key'),
      `echo work >file; echo installed >${install}; export KEPT=kept; f() { echo function; }; mkdir d; cd d`,
    );
    const ended = await old.sandbox('key').spawn('echo done; exit 3');
    await ended.wait();
    const { id: jobId } = await old.sandbox('key').spawn(COUNTING);
    await old.close();
    const before = world.containers().map(({ id }) => ({ id }));

    const box = world.box(sandbox, { backend: world.backend({ extraArgs }), retention: { sleepMs: 0 } });
    const look = `cat ../file ${install}; echo $KEPT; f; KEPT=changed; touch /tmp/more`;
    expect(await box.exec(look)).toMatchObject({ stdout: 'work\ninstalled\nkept\nfunction\n', recreated: false });
    expect(await limitsInside(box)).toMatchObject({ memoryMb: Math.floor(totalmem() / 2 ** 21) });
    const jobs = await box.jobs();
    const [first, job] = [ended.id, jobId].map((wanted) => jobs.find(({ id }) => id === wanted));
    expect([await first.status(), (await first.logs()).output]).toEqual([{ state: 'exited', exitCode: 3 }, 'done\n']);
    await expect.poll(async () => (await job.logs()).output).toBe('begun\nmore\n');
    await box.exec('touch /tmp/end');
    expect(await job.wait()).toEqual({ state: 'exited', exitCode: 7 });
    expect(await printed(box, 'echo $KEPT')).toBe('changed');

    await box.release();
    await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);
    expect(await box.exec('cat /workspace/file; touch ~/new')).toMatchObject({
      stdout: 'work\n',
      exitCode: 0,
      recreated: false,
    });
    expect(world.containers()).toMatchObject(before);
  });
});

test.each(['0.2.0', 'this version'])(
  'hosts of 0.2.0 and of this version share a sandbox that %s made',
  async (maker) => {
    const world = new World(mainEngine);
    const [old, box] = [oldSupervisor('0.2.0', world).sandbox('key'), world.box()];
    await (maker === '0.2.0' ? old : box).exec('true');
    for (const [writer, reader] of [
      [old, box],
      [box, old],
    ]) {
      const word = writer === old ? 'old' : 'new';
      await writer.exec(`export SHARED=${word}; mkdir -p /tmp/${word}; cd /tmp/${word}`);
      expect(await printed(reader, 'echo $SHARED $PWD')).toBe(`${word} /tmp/${word}`);

      const { id } = await writer.spawn('echo up; sleep 600');
      const job = (await reader.jobs()).find((each) => each.id === id);
      await expect.poll(async () => (await job.logs()).output).toBe('up\n');
      expect(await job.kill()).toMatchObject({ state: 'killed' });

      const { result } = await running(writer, 'sleep 601');
      expect(await reader.interrupt({ everywhere: true })).toMatchObject({ commandsKilled: 1 });
      expect(await result).toMatchObject({ outcome: 'interrupted' });
    }
    expect(world.containers()).toHaveLength(1);
  },
);
