// What a command can do to the sandbox's own parts.
import { expect, test } from 'vitest';
import { printed } from '../support/inside.js';
import { withoutDoor } from '../support/retention.js';
import { mainEngine, World } from '../support/world.js';

const logOf = async (job) => (await job.logs()).output;

test('after bash is deleted, the next command runs in sh with the variables that it had', async () => {
  const box = new World(mainEngine).box();
  await box.exec('export KEPT=kept; list=(a b); cd /tmp; rm /bin/bash');
  const look = 'echo $KEPT $PWD ${BASH_VERSION-sh}';
  expect(await box.exec(look)).toMatchObject({ exitCode: 0, stdout: 'kept /tmp sh\n', stderr: '' });
});

test('after /var/lib is emptied, a job still runs, has its log, and is counted by stop()', async () => {
  const box = new World(mainEngine).box();
  const job = await box.spawn('echo before; until [ -e /tmp/more ]; do sleep 0.02; done; echo after; sleep 600');
  await expect.poll(() => logOf(job)).toBe('before\n');
  await box.exec('rm -rf /var/lib/*; touch /tmp/more');
  expect(await job.status()).toMatchObject({ state: 'running' });
  await expect.poll(() => logOf(job)).toBe('before\nafter\n');
  expect(await box.jobs()).toMatchObject([{ id: job.id }]);
  await box.exec('rm -rf /var/lib/*');
  expect(await box.stop()).toMatchObject({ jobsKilled: 1 });
});

test('a job that ends after /var/lib is emptied has its exit code and its log', async () => {
  const box = new World(mainEngine).box();
  const job = await box.spawn('echo begun; rm -rf /var/lib/*; echo ended; exit 4');
  expect([await job.wait(), await logOf(job)]).toEqual([{ state: 'exited', exitCode: 4 }, 'begun\nended\n']);
});

test.each([
  ['the door', (backend) => backend],
  ['an exec', withoutDoor],
])("the agent's death, reached through %s, costs a job neither its life nor its log", async (_, route) => {
  const world = new World(mainEngine);
  const box = world.box({}, { backend: route(world.backend()) });
  const job = await box.spawn('echo before; until [ -e /tmp/more ]; do sleep 0.02; done; echo after; sleep 600');
  const process = await box.start('sleep 601');
  await expect.poll(() => logOf(job)).toBe('before\n');
  expect(await box.exec('export LOST=1; kill -s KILL $PPID; touch /tmp/more; sleep 602')).toMatchObject({
    outcome: 'lost',
  });
  expect(await process.exited).toMatchObject({ outcome: 'lost' });
  await box.exec('touch /tmp/more');
  await expect.poll(() => logOf(job)).toBe('before\nafter\n');
  await expect.poll(() => world.processes().filter((line) => line.startsWith('sleep 60'))).toEqual(['sleep 600']);
  expect(await job.kill()).toMatchObject({ state: 'killed' });
});

test('the shell that waits for the next command may be killed, and never brings old state', async () => {
  const world = new World(mainEngine);
  const [box, other] = [world.box(), world.box()];
  for (let round = 0; round < 10; round++) {
    await other.exec('true');
    await box.exec(`export ROUND=${round}`);
    expect(await printed(other, 'echo $ROUND')).toBe(String(round));
    await other.exec('for pid in $(pidof bash); do [ $pid = $$ ] || kill -s KILL $pid; done');
    expect(await box.exec('echo $ROUND')).toMatchObject({ stdout: `${round}\n`, exitCode: 0 });
  }
});

test("a user's pkill of common names spares the agent", async () => {
  const box = new World(mainEngine).box();
  const job = await box.spawn('sleep 600');
  const lines = await printed(
    box,
    'for p in 1 $PPID $(cut -d " " -f 4 /proc/$PPID/stat); do tr "\\0" " " </proc/$p/cmdline; done',
  );
  expect(lines).toContain('sandkeeper.');
  expect(lines).not.toMatch(/agent|serve|node|python/);
  expect(await box.exec('kill -s TERM $PPID; kill -s HUP $PPID; kill -s QUIT $PPID; sleep 0.2')).toMatchObject({
    exitCode: 0,
  });
  expect(await job.status()).toMatchObject({ state: 'running' });
});
