import { beforeAll, describe, expect, test } from 'vitest';
import { conformanceTests } from '../../../dist/conformance/index.js';
import { shareOf } from '../../support/suites.js';
import { mainEngine } from '../../support/world.js';

/** Most of the code is common to the services, so in CI each takes half of the cases. */
export function describeConformance(standIn, makeBackend, share) {
  const subject = { backend: () => makeBackend({ reconnectMs: 5000 }), sandbox: { image: mainEngine.images.bash } };

  describe('with rate limits, errors, lost answers and dropped streams', () => {
    beforeAll(async () => {
      await standIn.ask('storm', true);
      return () => standIn.ask('storm', false);
    });

    for (const { name, run } of shareOf(conformanceTests(subject), share, 2))
      test(name, () => expect(run()).resolves.toBeUndefined(), 400_000);

    test('each of those faults came, and the suite has left nothing at the service', async () => {
      expect(Object.entries(await standIn.ask('faults')).filter(([, count]) => count === 0)).toEqual([]);
      await expect.poll(() => standIn.ask('sandboxes')).toEqual([]);
      expect(await standIn.ask('storages')).toEqual([]);
    });
  });
}
