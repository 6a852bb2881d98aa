import { execFileSync } from 'node:child_process';
import { unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesIn, storeOf } from '../../support/chunks.js';
import { printed, warningsOf } from '../../support/inside.js';
import { editJson } from '../../support/retention.js';
import { engineNamed, World } from '../../support/world.js';

const FILL =
  'mkdir folder; head -c 20000000 /dev/zero >folder/large; echo base | tee file gone ~/note >/etc/tool; chmod 750 .';
const STATE = 'echo $(stat -c %a .; ls; cat file ~/note /etc/tool; wc -c */large)';
const AS_IT_WAS = '750 file folder gone base base base 20000000 folder/large';

const kibOf = (path) => Number.parseInt(execFileSync('du', ['-skH', path]), 10);
const volumesOf = (world) => world.cli('volume', 'ls', '--quiet', `--filter=label=sandkeeper.scope=${world.scope}`);

async function forked(world, ...keys) {
  const source = world.box();
  await printed(source, FILL);
  world.scope = world.containers()[0].labels['sandkeeper.scope'];
  const { id } = await source.snapshot();
  const forks = await Promise.all(keys.map((key) => source.fork(key, { from: id })));
  await source.destroy();
  return forks;
}

test('large forks share their files on a rootful Docker, and each can be stopped, reset, packed or destroyed', async () => {
  const world = new World(engineNamed('docker'));
  const [one, other] = await forked(world, 'one', 'other');
  await Promise.all([printed(one, 'mv folder moved; rm gone; echo mine >>file'), other.prewarm()]);
  const changed = '750 file moved base mine base';
  expect([world.stored('bases').length, world.stored('data').map((path) => kibOf(path) < 1000)]).toEqual([
    1,
    [true, true],
  ]);
  expect(await printed(other, STATE)).toBe(AS_IT_WAS);

  const isCounted = (bytes) => bytes > 20e6 && bytes < 21e6;
  expect((await world.supervisor().list({ disk: true })).map(({ disk }) => isCounted(disk.data))).toEqual([true, true]);

  await other.destroy();
  await one.reset();
  expect((await world.supervisor().trash()).map(({ bytes }) => isCounted(bytes))).toEqual([true]);
  expect([(await world.supervisor().reap()).actions, volumesOf(world)]).toEqual([[], '']);
  await one.restore();
  expect(await printed(one, STATE)).toBe(`${changed} 20000000 moved/large`);

  await one.release();
  await world.supervisor({ retention: { removeMs: 0 } }).reap();
  expect([world.stored('bases'), await printed(one, STATE)]).toEqual([[], `${changed} 20000000 moved/large`]);
  await one.destroy();
  expect([filesIn(storeOf(world)), world.stored('trash'), volumesOf(world), warningsOf(world)]).toEqual([
    [],
    [],
    '',
    [],
  ]);
});

test('where no overlay can be mounted, a large fork is a copy', async () => {
  const world = new World(engineNamed('docker'));
  await forked(world, 'copy');
  const binary = world.faultyBinary(
    `case "$*" in *type=overlay*) echo 'failed to mount local volume' >&2; exit 125; esac`,
  );
  const box = world.supervisor({ backend: world.backend({ binary }) }).sandbox('copy');
  expect([await printed(box, STATE), world.stored('bases')]).toEqual([AS_IT_WAS, []]);
});

test("a base stays while its fork's note is of a newer format, or its link is lost", async () => {
  const world = new World(engineNamed('docker'));
  const [fork] = await forked(world, 'fork');
  await fork.prewarm();
  await fork.stop();
  const [link] = world.stored('data');
  editJson(join(link, 'layers.json'), () => ({ format: 99 }));
  await world.supervisor().reap();
  editJson(join(link, 'layers.json'), () => ({ format: 1 }));
  unlinkSync(link);
  await world.supervisor().reap();
  await fork.restore();
  expect(await printed(fork, 'wc -c */large')).toBe('20000000 folder/large');
});
