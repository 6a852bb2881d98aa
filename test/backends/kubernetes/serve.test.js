import { expect, test } from 'vitest';
import { javascriptSdk } from '../../../fixtures/e2b.js';
import { ClusterWorld } from './cluster-world.js';

const { Sandbox } = javascriptSdk();

test('two replicas serve one sandbox, and one fires the timeout that the other has set', async () => {
  const [world, apiKey] = [new ClusterWorld(), `e2b_${'7'.repeat(40)}`];
  const [first, second] = await Promise.all([world.server(apiKey), world.server(apiKey)]);
  const here = await Sandbox.create({ ...first.options, timeoutMs: 3_600_000, envs: { WORD: 'secret-word' } });
  // Its token is the first replica's, and its calls go to the second.
  const there = await Sandbox.connect(here.sandboxId, { ...first.options, sandboxUrl: second.url });
  const command = await here.commands.run('read -r line; echo "$line"', {
    background: true,
    stdin: true,
    timeoutMs: 0,
  });
  await there.commands.sendStdin(command.pid, 'across\n');
  expect((await command.wait()).stdout).toBe('across\n');
  await there.commands.run('echo $WORD >file');
  expect(await (await fetch(await there.downloadUrl('file'))).text()).toBe('secret-word\n');
  expect(JSON.stringify(world.objects('leases,pods'))).not.toContain('secret-word');
  expect(world.objects('pods')).toHaveLength(1);

  await here.pause();
  expect(await there.isRunning()).toBe(false);
  await Sandbox.connect(here.sandboxId, second.options);
  expect(await here.files.read('file')).toBe('secret-word\n');

  await here.setTimeout(5000);
  await first.stop();
  await expect
    .poll(() => world.objects('pods,pvc,leases', 'sandkeeper.role notin (owner,sweep)'), {
      timeout: 150_000,
      interval: 1000,
    })
    .toEqual([]);
  expect(second.stderr()).not.toMatch(/failed|could not/);
});
