import { expect, test } from 'vitest';
import { describeReport } from '../../../dist/index.js';
import { mainEngine, scratchFolder, World } from '../../support/world.js';

test.each(['release', 'stop', 'reset'])(
  '%s() does not say that it kept a workspace in memory, though the key has snapshots',
  async (call) => {
    const box = new World(mainEngine).box({ workspace: 'memory', lifetime: 'session' });
    await box.snapshot();
    await box.exec('echo gone >file');
    expect(describeReport(await box[call]())).toBe('Sandbox removed.');
  },
);

test.each(['reset', 'destroy'])('%s() says that the files of a mounted project stay', async (call) => {
  const box = new World(mainEngine).box({ mounts: [`${scratchFolder()}:/workspace`] });
  await box.exec('echo stays >file');
  expect(describeReport(await box[call]())).toMatch(/\. What is mounted on \/workspace stays as it is\.$/);
});
