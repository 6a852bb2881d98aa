import { expect, test } from 'vitest';
import { printed } from '../../support/inside.js';
import { ClusterWorld, cluster } from './cluster-world.js';

// Only our own cluster has the image.
if (cluster.private) {
  const sandbox = { image: cluster.images.workdir, env: { NAME: 'value' } };
  const LOOK = 'echo $(ls /app; cat /app/closed/secret) $NAME';

  test("work in the image's WORKDIR outlasts its pod, is found by another replica, and is restored from the trash", async () => {
    const world = new ClusterWorld();
    const [box, other] = [world.box(sandbox), world.box(sandbox)];
    expect(await printed(box, `${LOOK}; mv /app/old /app/new`)).toBe('closed old given value');
    await box.stop();
    expect(await printed(other, LOOK)).toBe('closed new given value');
    expect(world.objects('pods')).toHaveLength(1);

    await other.reset();
    expect(await other.restore()).toMatchObject({ restored: true });
    expect(await printed(other, LOOK)).toBe('closed new given value');
  });

  test('a user other than root gets what they can read of it, and can write there, behind walls too', async () => {
    const box = new ClusterWorld().box({ ...sandbox, user: '1234:1234', network: 'public' });
    expect(await printed(box, 'echo mine >>/app/old && touch /app/new && cat /app/old')).toBe('given\nmine');
  });
}
