import { expect, onTestFinished, test } from 'vitest';
import { daytona } from '../../../dist/backends/daytona/index.js';
import { deriveImage } from '../../../fixtures/images/images.js';
import { failureOf, mainEngine } from '../../support/world.js';
import { testCommonCases } from './common-cases.js';
import { describeConformance } from './conformance.js';
import { HostedWorld } from './hosted-world.js';
import { useStandIn } from './stand-in.js';

// Even so, no trace may be sent.
const standIn = useStandIn('daytona', { DAYTONA_OTEL_ENABLED: 'true' });
const begin = () => HostedWorld.begin(standIn, daytona);

describeConformance(standIn, daytona, 0);

test('a tier that keeps its own network rules gets no sandbox that was to have ours', async () => {
  const world = await begin();
  await standIn.ask('lowTier', true);
  onTestFinished(() => standIn.ask('lowTier', false));
  expect(await failureOf(world.box().exec('true'))).toMatchObject({ code: 'UNSUPPORTED', message: /network to true/ });
  expect([await world.sandboxes(), await world.storages()]).toEqual([[], []]);
});

test('a sandbox is never deleted with the only copy of its files', async () => {
  const world = await begin();
  const box = world.box({}, { shutdownMs: 120_000 });
  await box.exec('echo kept >file; chmod 741 file; ln -s file link; mkdir /mnt/sandkeeper/1.tar');
  const [storage] = await world.storages();
  expect(await failureOf(box.stop())).toMatchObject({ code: 'TEARDOWN_FAILED', message: /could not be saved/ });
  await expect.poll(() => world.sandboxes()).toMatchObject([{ autoDeleteInterval: -1 }]);

  await standIn.ask('putFiles', storage, { '1.tar': null });
  await box.stop();
  expect(await world.sandboxes()).toEqual([]);
  expect((await box.exec('cat link; stat -c %a file')).stdout).toBe('kept\n741\n');
});

test("an archive that was cut short is ignored, and one that can't be read is never replaced", async () => {
  const world = await begin();
  const box = world.box({}, { shutdownMs: 120_000 });
  await box.exec('echo kept >file');
  await box.stop();
  const [storage] = await world.storages();
  await standIn.ask('putFiles', storage, { '2.tar': 'cut short'.repeat(99), '2.done': 'saved' });
  expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'CREATE_FAILED', message: /did not come up/ });
  expect(await world.sandboxes()).toEqual([]);

  await standIn.ask('putFiles', storage, { '2.done': null });
  expect((await box.exec('cat file')).stdout).toBe('kept\n');
});

test.for(['bash', 'debian'])('odd files come back as they were, with the tar of the image %s', async (image) => {
  const box = (await begin()).box({ image: mainEngine.images[image] }, { shutdownMs: 120_000 });
  const made = await box.exec(String.raw`long=$(printf %0200d 0) && mkdir -p "$long/$long" .hidden empty ..dots &&
    echo text | tee -- "$long/$long/$long" $'new\nline' $'\xff' '-C *' owned ~/.note && ln owned hard && mkfifo fifo &&
    chown 1234:5678 owned && chmod 4750 owned && chmod 500 .hidden &&
    ln -s /etc/passwd absolute && ln -s ../nowhere dangling && ln -s "$long/$long" far`);
  expect(made).toMatchObject({ exitCode: 0 });
  const look = `find . ~/.note -exec stat -c '%N %F %a %u:%g %h' {} + | sort; find . -type f -exec cksum {} + | sort`;
  const before = await box.exec(look);
  expect(before.stdout).toContain('4750 1234:5678 2');
  await box.stop();
  expect((await box.exec(look)).stdout).toBe(before.stdout);
});

test.for(['/srv/app', '/srv/app/modules'])('a WORKDIR is kept though %s is a VOLUME', async (volume) => {
  const lines = ['WORKDIR /srv/app', 'RUN mkdir modules && touch given gone modules/gone', `VOLUME ${volume}`];
  const world = await begin();
  const image = deriveImage(mainEngine, mainEngine.images.bash, lines);
  const box = world.box({ image, cwd: 'image' }, { shutdownMs: 120_000, snapshotDir: `${world.dir}/snapshots` });
  await box.exec('rm gone modules/gone && touch made modules/made');
  await box.stop();
  expect((await box.exec('echo * */*')).stdout).toBe('given made modules modules/made\n');
  const { id } = await box.snapshot();
  await box.exec('mv made later');
  await box.rollback(id);
  expect((await box.exec('echo *')).stdout).toBe('given made modules\n');
});

test.for(['disk', 'memory'])(
  'a persistent sandbox with a %s workspace wakes with all its files after Daytona has stopped it',
  async (workspace) => {
    const world = await begin();
    const box = world.box({ workspace });
    await box.exec('echo kept | tee file >/etc/installed');
    await box.release();
    await expect.poll(() => standIn.ask('passMinutes', 60).then(world.running.bind(world))).toEqual([]);
    await expect.poll(() => world.sandboxes()).toMatchObject([{ state: 'stopped' }]);
    expect((await box.exec('cat file /etc/installed')).stdout).toBe('kept\nkept\n');
  },
);

test("a killed host's sandbox saves its files before Daytona stops it, and a sweep deletes it", async () => {
  const world = await begin();
  const body = `const box = supervisor.sandbox('key');
    await box.exec('echo kept >file; setsid sleep 600 &');
    say('ready');
    await box.exec('sleep 600');`;
  const host = world.program(body, { sandbox: { lifetime: 'session' } });
  await host.hears('ready');
  expect(await world.storages()).toEqual([]);
  host.child.kill('SIGKILL');
  await expect.poll(() => world.storages(), { timeout: 120_000 }).toHaveLength(1);
  expect((await world.supervisor().reap()).errors).toEqual([]);
  await expect.poll(() => world.sandboxes()).toEqual([]);
  expect((await world.box({ lifetime: 'session' }).exec('cat file')).stdout).toBe('kept\n');
}, 240_000);

testCommonCases(standIn, {
  ...{ name: 'daytona', backend: daytona, keyVariable: 'DAYTONA_API_KEY', urlVariable: 'DAYTONA_API_URL' },
  ...{ create: 'POST /api/sandbox$', list: 'GET /api/sandbox$' },
  letTimePass: () => standIn.ask('passMinutes', 1),
});
