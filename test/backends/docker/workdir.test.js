import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deriveImage } from '../../../fixtures/images/images.js';
import { printed, writeFiles } from '../../support/inside.js';
import { engines, mainEngine, World } from '../../support/world.js';

const APP = 'RUN mkdir -p /app/src && echo given >/app/src/main && touch /app/old';
const imageOf = (engine, ...lines) => deriveImage(engine, engine.images.dash, [APP, ...lines]);
const LOOK = 'echo $(ls /app; cat /app/src/main)';
const WORK = 'cd /app && rm old && touch new && echo mine >src/main';

test.each(engines)(
  "work in the image's WORKDIR outlasts stop(), and goes to the trash and back, on $id",
  async (engine) => {
    const box = new World(engine).box({ image: imageOf(engine, 'WORKDIR /app'), user: '1234:1234' });
    await printed(box, WORK);
    await box.stop();
    expect(await printed(box, LOOK)).toBe('new src mine');
    await box.reset();
    expect(await printed(box, LOOK)).toBe('old src given');
    // What the image gave is no work, and so is not put in the trash to make room.
    expect(await box.restore()).toMatchObject({ restored: true, data: 'kept' });
    expect(await printed(box, LOOK)).toBe('new src mine');
  },
);

test('a spare, a rollback and a fork keep the WORKDIR too', async () => {
  const sandbox = { image: imageOf(mainEngine, 'WORKDIR /app') };
  const supervisor = new World(mainEngine).supervisor({ pool: { size: 1 }, sandbox });
  await supervisor.warm();
  const box = supervisor.sandbox('key');
  await printed(box, WORK);
  const { id } = await box.snapshot();
  await printed(box, 'rm -r /app/*');
  await box.rollback(id);
  for (const each of [box, await box.fork('fork', { from: id })]) {
    expect(await printed(each, `${LOOK}; touch /app/later`)).toBe('new src mine');
    await each.stop();
    expect(await printed(each, LOOK)).toBe('later new src mine');
  }
});

test("a WORKDIR that is a link is kept where it leads, open to its owner and around the user's mount", async () => {
  const world = new World(mainEngine);
  const image = imageOf(mainEngine, 'RUN chown 33 /app && ln -s app /link', 'WORKDIR /link');
  const mine = writeFiles(join(world.dir, 'mine'), { own: '' });
  const box = world.box({ image, mounts: [`${mine}:/app/cache`], cwd: 'image' });
  expect(await printed(box, 'touch new; stat -c %a /app')).toBe('777');
  await box.stop();
  expect([await printed(box, LOOK), readdirSync(mine)]).toEqual(['cache new old src given', ['own']]);
});

test('a WORKDIR that is a link to the workspace does not hide it', async () => {
  const world = new World(mainEngine);
  const image = imageOf(mainEngine, 'RUN mkdir -p /workspace && ln -s /workspace /link', 'WORKDIR /link');
  await printed(world.box({ image }), 'touch /link/note');
  expect(readdirSync(join(world.stored('data')[0], 'workspace'))).toEqual(['note']);
});
