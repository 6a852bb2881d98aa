import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, statfsSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { hashOf } from '../../../dist/policy/chunks.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { filesIn, storeOf } from '../../support/chunks.js';
import { printed } from '../../support/inside.js';
import { mount } from '../../support/retention.js';
import { engineNamed, failureOf, mainEngine, scratchFolder, World } from '../../support/world.js';

requirePrograms({ 'mkfs.ext4': 'e2fsprogs' });

const MIB = 2 ** 20;
const FIRST_LINE = 'sandkeeper archive 1\n';

/** Gives the function that makes a stream of a sandbox's archive, with its heading changed. */
async function forgerOf(command) {
  const [box, file] = [new World(mainEngine).box(), join(scratchFolder(), 'archive')];
  await printed(box, command);
  await box.export(file);
  const frames = [];
  for (let rest = readFileSync(file).subarray(FIRST_LINE.length); rest.length > 0; ) {
    frames.push(rest.subarray(0, 4 + rest.readUInt32BE()));
    rest = rest.subarray(frames.at(-1).length);
  }
  const contentOf = (frame) => brotliDecompressSync(frame.subarray(4));
  const framed = (bytes) => {
    const frame = Buffer.concat([Buffer.alloc(4), brotliCompressSync(bytes)]);
    frame.writeUInt32BE(frame.length - 4);
    return frame;
  };
  const [honest, chunks] = [JSON.parse(contentOf(frames[0])), frames.slice(1, -1)];
  return (change) => {
    const heading = Buffer.from(JSON.stringify({ ...honest, ...change(honest) }));
    const sum = hashOf(Buffer.concat([heading, ...chunks.map(contentOf)].map(hashOf)));
    return Readable.from([Buffer.from(FIRST_LINE), framed(heading), ...chunks, framed(sum)]);
  };
}

test("an archive can't swap the image that the importer has named for another of the engine's", async () => {
  const forged = await forgerOf('echo written >file');
  const box = new World(mainEngine).box();
  await box.import(forged(() => ({ imageId: mainEngine.images.dash })));
  expect(await printed(box, 'cat file; test -x /bin/bash')).toBe('written');
});

test('a small archive that holds a great deal, and hides that, passes no diskMb and fills no disk', async () => {
  const forged = await forgerOf(`head -c ${60 * MIB} /dev/zero >zeros`);
  const bomb = () => forged(({ parts }) => ({ parts: parts.map((part) => ({ ...part, bytes: 0 })) }));
  // A private Docker does not see what is mounted after it has started.
  const world = new World(engineNamed('podman'));
  const [disk, ballast] = [join(world.dir, 'disk'), join(world.stateDir, 'ballast')];
  writeFileSync(disk, '');
  truncateSync(disk, 1024 * MIB);
  execFileSync('mkfs.ext4', ['-q', '-m', '0', '-O', '^has_journal', disk]);
  mount(world.stateDir, '--options=loop,noinit_itable', disk);
  const freeMb = () => (statfsSync(world.stateDir).bavail * statfsSync(world.stateDir).bsize) / MIB;
  const leave = (mb) => {
    rmSync(ballast, { force: true });
    execFileSync('fallocate', ['-l', `${Math.floor(freeMb() - mb)}M`, ballast]);
  };

  expect(await failureOf(world.box({ diskMb: 50 }).import(bomb()))).toMatchObject({ message: /a diskMb of 50/ });
  const box = world.box();
  leave(55);
  expect(await failureOf(box.import(bomb()))).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /disk is full/ });
  expect([filesIn(storeOf(world)), world.stored('data')]).toEqual([[], []]);

  leave(70);
  await box.import(bomb());
  expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /but for its reserve/ });
  expect(freeMb()).toBeGreaterThan(15);
  expect(await printed(world.box({ diskMb: Infinity }), 'wc -c <zeros')).toBe(String(60 * MIB));
});
