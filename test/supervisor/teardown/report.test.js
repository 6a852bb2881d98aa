import { expect, test } from 'vitest';
import { describeReport } from '../../../dist/index.js';
import { mainEngine, World } from '../../support/world.js';

test.each(['release', 'stop', 'reset'])(
  '%s() does not say that it kept a workspace in memory, though the key has snapshots',
  async (call) => {
    const box = new World(mainEngine).box({ workspace: 'memory', lifetime: 'session' });
    await box.snapshot();
    await box.exec('echo gone >file');
    expect(describeReport(await box[call]())).toBe('Sandbox removed.');
  },
);
