import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Call } from '../../../dist/link/wire/call.js';
import { engines, failureOf, World } from '../../support/world.js';

test.each(engines)('on $name, a file that no rename can replace is written in place', async (engine) => {
  const world = new World(engine);
  const [closed, open] = ['closed', 'open'].map((name) => join(world.dir, name));
  mkdirSync(closed, { mode: 0o755 });
  mkdirSync(open);
  chmodSync(open, 0o777);
  const files = {
    '/workspace/mounted': join(world.dir, 'mounted'),
    '/closed/file': join(closed, 'file'),
    '/open/of-another-user': join(open, 'of-another-user'),
  };
  for (const file of Object.values(files)) {
    writeFileSync(file, 'the old text');
    chmodSync(file, 0o666);
  }
  const mounts = [`${world.dir}/mounted:/workspace/mounted`, `${closed}:/closed`, `${open}:/open`];
  const box = world.box({ user: '1234:1234', mounts });
  for (const [path, file] of Object.entries(files)) {
    const { uid, ino, mode } = statSync(file);
    await box.writeFile(path, 'new');
    expect(readFileSync(file, 'utf8')).toBe('new');
    expect(statSync(file)).toMatchObject({ uid, ino, mode });
  }
  expect(readdirSync(open)).toEqual(['of-another-user']);
  expect((await box.exec('find /workspace /var/lib/sandkeeper -name ".sandkeeper-*"')).stdout).toBe('');
});

test('a transfer that is cut short leaves a file with hard links as it was', async () => {
  const box = new World(engines[0]).box();
  await box.exec('echo old >one; ln one two');
  const { write } = Call.prototype;
  onTestFinished(() => vi.restoreAllMocks());
  vi.spyOn(Call.prototype, 'write').mockImplementationOnce(async function (bytes) {
    await write.call(this, bytes.subarray(0, 1000));
    this.drop();
  });
  expect((await failureOf(box.writeFile('one', Buffer.alloc(2_000_000)))).message).toContain('did not arrive whole');
  expect((await box.exec('cat one two; ls -A')).stdout).toBe('old\nold\none\ntwo\n');
});

test('an argument that a call does not take is refused, and the file stays as it is', async () => {
  const box = new World(engines[0]).box();
  await box.writeFile('file', 'text');
  const refused = [
    [() => box.writeFile('file', 'more', { flag: 'a' }), 'options.flag (given a string) is not an option'],
    [() => box.writeFile('file', 'more', 'utf8'), 'options must be an object'],
    [() => box.readFile('file', { encoding: 'utf8' }), 'call toString()'],
    [() => box.readFile('file', 'utf8'), 'call toString()'],
    [() => box.interrupt('SIGINT'), 'options must be an object'],
  ];
  for (const [call, words] of refused)
    expect(await failureOf(call())).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringContaining(words) });
  expect(await box.readFile('file')).toEqual(Buffer.from('text'));
});

test('file calls work while the sandbox is at its limit of processes', async () => {
  const box = new World(engines[0]).box({ pids: 64 });
  const job = await box.spawn('while :; do sleep 600 & done');
  await expect.poll(async () => (await job.logs()).output).toMatch(/fork/);
  const names = Array.from({ length: 4 }, (_, n) => `file-${n}`);
  await Promise.all(names.map((name) => box.writeFile(name, Buffer.alloc(3e6))));
  expect((await box.files.list('.')).map(({ path }) => path)).toEqual(names);
});
