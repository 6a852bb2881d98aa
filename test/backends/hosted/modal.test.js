import { expect, test } from 'vitest';
import { modal } from '../../../dist/backends/modal/index.js';
import { failureOf, mainEngine } from '../../support/world.js';
import { testCommonCases } from './common-cases.js';
import { describeConformance } from './conformance.js';
import { HostedWorld } from './hosted-world.js';
import { useStandIn } from './stand-in.js';

const standIn = useStandIn('modal');

describeConformance(standIn, modal, 1);

test('the limits reach Modal, and the longest key fits its tags', async () => {
  const world = await HostedWorld.begin(standIn, modal);
  const [supervisor, key] = [world.supervisor(), '张'.repeat(341)];
  await supervisor.sandbox(key, { cpus: 0.5, lifetime: 'session' }).exec('true');
  expect(await world.sandboxes()).toMatchObject([
    { timeoutSecs: 86_400, idleTimeoutSecs: 300, resources: { milliCpuMax: 500, memoryMb: 128, memoryMbMax: 4096 } },
  ]);
  expect(await world.supervisor().list()).toMatchObject([{ key, state: 'running' }]);
});

const RENEW = 'rm -rf /workspace; mkdir /workspace; echo kept >/workspace/file';

test("a sandbox that goes to sleep saves a folder that has taken a link's place", async () => {
  const world = await HostedWorld.begin(standIn, modal);
  const box = world.box({}, { retention: { sleepMs: 1000 } });
  await box.exec(RENEW);
  await box.release();
  await expect.poll(() => world.sandboxes()).toEqual([]);
  expect((await box.exec('cat file')).stdout).toBe('kept\n');
});

test('a rate limit does not make stop() give such a folder up', async () => {
  const world = await HostedWorld.begin(standIn, modal);
  const box = world.box({}, { shutdownMs: 120_000 });
  await box.exec(RENEW);
  // One that names no wait, which the SDK does not try again.
  await standIn.ask('plan', { call: 'taskExecStart', kind: 'spent', times: 6 });
  await box.stop();
  expect(await world.sandboxes()).toEqual([]);
  expect((await box.exec('cat file')).stdout).toBe('kept\n');
});

test('a sandbox is not ended with the only copy of such a folder', async () => {
  const world = await HostedWorld.begin(standIn, modal);
  // Busybox's shell would run its own cp.
  const box = world.box({ image: mainEngine.images.debian }, { shutdownMs: 120_000 });
  const cp = String.raw`#!/bin/sh\n[ -e /mnt/sandkeeper/full ] && echo No space left && exit 1\nexec /tmp/cp "$@"\n`;
  const fill = `touch /mnt/sandkeeper/full && mv /bin/cp /tmp && printf '${cp}' >/bin/cp && chmod +x /bin/cp`;
  expect(await box.exec(`${RENEW}; ${fill}`)).toMatchObject({ exitCode: 0, stderr: '' });
  const failure = await failureOf(box.stop());
  expect([failure.code, failure.message]).toEqual(['TEARDOWN_FAILED', expect.stringMatching(/not be saved.*No space/)]);
  expect(await world.running()).toHaveLength(1);

  await standIn.ask('removeFile', (await world.storages())[0], 'full');
  await box.stop();
  expect(await world.sandboxes()).toEqual([]);
  expect((await box.exec('cat file')).stdout).toBe('kept\n');
});

testCommonCases(standIn, {
  ...{ name: 'modal', backend: modal, keyVariable: 'MODAL_TOKEN_SECRET', urlVariable: 'MODAL_SERVER_URL' },
  ...{ create: 'sandboxCreateV2', list: 'appGetOrCreate' },
});
