import { expect, onTestFinished, test } from 'vitest';
import { daytona } from '../../../dist/backends/daytona/index.js';
import { failureOf } from '../../support/world.js';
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

testCommonCases(standIn, {
  ...{ name: 'daytona', backend: daytona, keyVariable: 'DAYTONA_API_KEY', urlVariable: 'DAYTONA_API_URL' },
  ...{ create: 'POST /api/sandbox$', list: 'GET /api/sandbox$' },
  letTimePass: () => standIn.ask('passMinutes', 1),
});
