import { expect, test } from 'vitest';
import { modal } from '../../../dist/backends/modal/index.js';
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

testCommonCases(standIn, {
  ...{ name: 'modal', backend: modal, keyVariable: 'MODAL_TOKEN_SECRET', urlVariable: 'MODAL_SERVER_URL' },
  ...{ create: 'sandboxCreateV2', list: 'appGetOrCreate' },
});
