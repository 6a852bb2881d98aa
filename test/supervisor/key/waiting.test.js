// Each fault here holds for ever, so a call that waited behind it would never end.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Call } from '../../../dist/link/wire/call.js';
import { leaveSandbox } from '../../support/retention.js';
import { engines, failureOf, mainEngine, World } from '../../support/world.js';

/** An engine client that hangs in `verb` until `mend()`. `pids()` has those that it has caught. */
function hanging(world, verb) {
  const [flag, log] = ['hangs', 'hung'].map((name) => join(world.dir, name));
  writeFileSync(flag, '');
  const binary = world.faultyBinary(`[ "$1" = ${verb} ] && [ -e ${flag} ] && echo $$ >>${log} && exec sleep 900`);
  const pids = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  return { backend: world.backend({ binary }), pids, mend: () => rmSync(flag) };
}

describe.each(engines)('on $id', (engine) => {
  test('stop() cancels a create that hangs, and the next command gets a container', async () => {
    const world = new World(engine);
    const { backend, pids, mend } = hanging(world, 'run');
    const box = world.box({}, { backend });
    const result = box.exec('true');
    await expect.poll(pids).toHaveLength(1);
    const stopped = box.stop();
    await expect.poll(() => existsSync(`/proc/${pids()[0]}`), { timeout: 30_000 }).toBe(false);
    expect(await stopped).toEqual({ commandsKilled: 1, jobsKilled: 0, container: 'absent', data: 'none' });
    expect([(await result).outcome, world.containers(), world.stored('records')]).toEqual(['interrupted', [], []]);
    mend();
    expect(await box.exec('true')).toMatchObject({ exitCode: 0, recreated: false });
  });
});

test('an attach does not wait behind the creates of other keys', async () => {
  const world = new World(mainEngine);
  await leaveSandbox(world);
  const { backend, pids } = hanging(world, 'run');
  const supervisor = world.supervisor({ backend });
  const others = Array.from({ length: 9 }, (_, n) => supervisor.sandbox(`other${n}`).exec('true'));
  await expect.poll(pids).toHaveLength(8);
  expect((await supervisor.sandbox('key').exec('cat file')).stdout).toBe('kept\n');
  await supervisor.stopAll();
  expect(new Set((await Promise.all(others)).map(({ outcome }) => outcome))).toEqual(new Set(['interrupted']));
});

test('a removal that fails behind those of other keys has its own error', async () => {
  const world = new World(mainEngine);
  const { backend, mend } = hanging(world, 'ps');
  const supervisor = world.supervisor({ backend, shutdownMs: 5000 });
  const keys = Array.from({ length: 10 }, (_, n) => `chat${n}`);
  const errors = await Promise.all(keys.map((key) => failureOf(supervisor.sandbox(key).stop())));
  expect(errors.map(({ message }) => message.match(/chat\d/g))).toEqual(keys.map((key) => [key]));
  mend();
});

test('looking at the jobs of a sandbox that is not held costs the held one nothing', async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ maxSandboxes: 1 });
  const job = await supervisor.sandbox('old').spawn('sleep 900');
  await supervisor.sandbox('held', { lifetime: 'session' }).exec('true');
  expect([await job.status(), await supervisor.sandbox('none').jobs()]).toMatchObject([{ state: 'running' }, []]);
  const held = async () => (await supervisor.list()).filter(({ holders }) => holders.length > 0).map(({ key }) => key);
  await expect.poll(held).toEqual(['held']);
});

test('a transfer runs beside commands', async () => {
  const world = new World(mainEngine);
  let letThrough;
  const gate = new Promise((resolve) => {
    letThrough = resolve;
  });
  const { write } = Call.prototype;
  onTestFinished(() => vi.restoreAllMocks());
  vi.spyOn(Call.prototype, 'write').mockImplementation(async function (bytes) {
    if (bytes.length > 1024 * 1024) await gate;
    return write.call(this, bytes);
  });
  const box = world.box();
  const written = box.writeFile('large', Buffer.alloc(8 * 1024 * 1024));
  expect(await box.exec('test -e large')).toMatchObject({ exitCode: 1 });
  letThrough();
  await written;
  expect((await box.exec('wc -c <large')).stdout.trim()).toBe(`${8 * 1024 * 1024}`);
});
