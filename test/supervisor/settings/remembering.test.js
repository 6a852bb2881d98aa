import { readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { printed, storedConfig, warningsOf, writeFiles } from '../../support/inside.js';
import { listen, NO_HOST_PROXY, site } from '../../support/network.js';
import { engines, failureOf, mainEngine, scratchFolder, World } from '../../support/world.js';

const { images } = mainEngine;
const ids = (world) => world.containers().map(({ id }) => id);
const recordIn = (world) => JSON.parse(readFileSync(world.stored('records')[0], 'utf8'));
/** A host that says no image. */
const silentHost = (world, sandbox, options) => world.box({ image: undefined, ...sandbox }, options);

describe("a host's options", () => {
  test('replace the record, but for a network and an image that they leave unsaid', async () => {
    const world = new World(mainEngine);
    const first = world.box({ network: false, shmMb: 16, timeoutMs: Infinity }, { retention: { dataMs: Infinity } });
    await first.prewarm();
    expect(recordIn(world)).toMatchObject({ retention: { dataMs: null } });
    expect(await world.supervisor().attach('key').settings()).toEqual({
      image: images.bash,
      network: false,
      shmMb: 16,
      timeoutMs: Infinity,
    });
    await first.stop();

    const second = silentHost(world, { tmpMb: 8 });
    expect(await printed(second, 'ls /sys/class/net')).toBe('lo');
    expect(await second.settings()).toEqual({ image: images.bash, network: false, tmpMb: 8 });
    expect([recordIn(world).retention, storedConfig(world).Config.Image]).toEqual([{}, images.bash]);
    await second.release();
    await silentHost(world, { network: true }).prewarm();
    expect(storedConfig(world).HostConfig.NetworkMode).not.toBe('none');
  });

  test('that say nothing of the network leave it closed, even once the record is lost', async () => {
    const world = new World(mainEngine);
    const first = world.box({ network: false, workspace: 'memory' });
    await printed(first, 'touch note');
    await first.release();
    rmSync(world.stored('records')[0]);
    expect(await printed(world.box({ workspace: 'memory' }), 'ls /sys/class/net; ls')).toBe('lo\nnote');
  });

  test("share a credential with the same supervisor's handles that leave the network unsaid", async () => {
    const [world, api] = [new World(mainEngine), await site('http://127.0.0.1')];
    const supervisor = world.supervisor({ hostEnv: NO_HOST_PROXY });
    await supervisor
      .sandbox('key', { network: { credentials: [{ host: api.host, header: 'x-token', value: 'secret' }] } })
      .prewarm();
    await printed(supervisor.sandbox('key'), `no_proxy= wget -Y on -qO- ${api.url}`);
    expect([api.seen[0].headers['x-token'], warningsOf(world)]).toEqual(['secret', []]);
  });

  test("supply egress tokens and the proxy's password to a container that was made without them", async () => {
    const world = new World(mainEngine);
    const caCertPath = join(writeFiles(scratchFolder(), { 'ca.crt': 'certificate' }), 'ca.crt');
    const proxy = createServer(({ headers }, response) => response.end(headers['proxy-authorization'] ?? 'nobody'));
    const proxyUrl = `http://user:first-secret@127.0.0.1:${await listen(proxy)}`;
    const ask = 'echo "$(wget -qO- http://203.0.113.7/) [$API_KEY]"';
    const host = world.box({ egress: { proxyUrl, caCertPath, tokens: { API_KEY: 'second-secret' } } });
    await host.prewarm();
    await host.stop();
    const operator = silentHost(world, {}, { startFrom: 'record' });
    expect(await printed(operator, ask)).toBe('nobody []');
    expect(warningsOf(world)).toEqual([expect.stringContaining('without API_KEY')]);

    const before = ids(world);
    await operator.release();
    expect(await printed(host, ask)).toBe(`Basic ${btoa('user:first-secret')} [second-secret]`);
    expect([ids(world), JSON.stringify(recordIn(world)).includes('-secret')]).toEqual([before, false]);
  });
});

describe.each(engines)('a change of limits on $id', (engine) => {
  const limitsOf = (world) =>
    world.cli(
      'exec',
      ids(world)[0],
      'sh',
      '-c',
      'cd /sys/fs/cgroup; cat memory.max pids.max memory/memory.limit_in_bytes pids/pids.max 2>/dev/null; true',
    );

  test('reaches an idle sandbox and one with a job, and loses nothing', async () => {
    const world = new World(engine);
    const before = world.box({ memoryMb: 128, pids: 100 });
    await printed(before, 'echo installed >/etc/tool');
    await before.release();
    const container = ids(world);

    const after = world.box({ memoryMb: 256, pids: 100 });
    expect(await after.exec('cat /etc/tool')).toMatchObject({ stdout: 'installed\n', recreated: false });
    expect(limitsOf(world)).toBe(`${256 * 2 ** 20}\n100`);
    const job = await after.spawn('sleep 600');
    // Back to what its labels say, while another host holds it.
    await world.box({ memoryMb: 128, pids: 200, onChange: 'refuse' }).prewarm();
    expect([limitsOf(world), ids(world), await job.status()]).toMatchObject([
      `${128 * 2 ** 20}\n200`,
      container,
      { state: 'running' },
    ]);
  });

  test("between one supervisor's handles gives each its own", async () => {
    const world = new World(engine);
    const supervisor = world.supervisor();
    const [small, large] = [128, 256].map((memoryMb) => supervisor.sandbox('key', { memoryMb }));
    for (const [box, memoryMb] of [
      [small, 128],
      [large, 256],
      [small, 128],
    ]) {
      await box.prewarm();
      expect(limitsOf(world)).toBe(`${memoryMb * 2 ** 20}\n2048`);
    }
  });
});

describe('a mount', () => {
  test('on /workspace rules snapshots and forks out, whoever asks', async () => {
    const world = new World(mainEngine);
    const supervisor = world.supervisor();
    const box = supervisor.sandbox('key', { mounts: [`${scratchFolder()}:/workspace`] });
    const refusal = { code: 'UNSUPPORTED', message: /\/workspace is a mount/ };
    expect([await failureOf(box.snapshot()), await failureOf(box.fork('twin')), world.containers()]).toMatchObject([
      refusal,
      refusal,
      [],
    ]);
    await box.prewarm();
    const visitor = supervisor.attach('key');
    expect([
      await failureOf(visitor.snapshot()),
      await failureOf(visitor.fork('twin')),
      await box.snapshots(),
    ]).toMatchObject([refusal, refusal, []]);
  });

  test('that can be written elsewhere is named by the snapshot, the rollback and the fork', async () => {
    const world = new World(mainEngine);
    const box = world.box({ mounts: [`${scratchFolder()}:/workspace/project`, `${scratchFolder()}:/skills:ro`] });
    const mounted = ['/workspace/project'];
    const snapshot = await box.snapshot();
    expect([snapshot, await box.snapshots(), await box.rollback(snapshot.id)]).toMatchObject([
      { mounted },
      [{ mounted }],
      { mounted },
    ]);
    await box.fork('twin', { from: snapshot.id });
    expect(warningsOf(world)).toEqual([expect.stringContaining('no copy of /workspace/project')]);
  });
});

describe('a result', () => {
  test('says once whether the new container has a snapshot, or nothing', async () => {
    const world = new World(mainEngine);
    const box = world.box();
    await printed(box, 'export STEP=1');
    const operator = world.supervisor().attach('key');
    await operator.rollback((await box.snapshot()).id);
    expect(await box.exec('echo $STEP')).toMatchObject({ stdout: '1\n', recreated: true, recreatedAs: 'snapshot' });
    expect(await box.exec('true')).toMatchObject({ recreated: false, recreatedAs: null });
    await operator.stop();
    expect(await box.exec('echo $STEP')).toMatchObject({ stdout: '\n', recreatedAs: 'new' });
  });

  test("names what the rules refused, each time, and a job's log does so once", async () => {
    const box = new World(mainEngine).box({ network: { allow: ['allowed.test'] } }, { hostEnv: NO_HOST_PROXY });
    const refused = [{ host: 'other.test', port: 80, reason: 'other.test:80 is not in network.allow' }];
    const fetch = 'wget -Y on -qO- http://other.test/';
    expect(
      [await box.exec(fetch), await box.exec(fetch), await box.exec('true')].map((result) => result.refused),
    ).toEqual([refused, refused, []]);
    const job = await box.spawn(fetch);
    await job.wait();
    expect([(await job.logs()).refused, (await job.logs()).refused]).toEqual([refused, undefined]);
  });
});
