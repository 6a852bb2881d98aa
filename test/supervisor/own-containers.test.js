import { describe, expect, test } from 'vitest';
import { printed } from '../support/inside.js';
import { nextVersion } from '../support/next-version.js';
import { storedFiles, ZERO_RETENTION } from '../support/retention.js';
import { engines, mainEngine, World } from '../support/world.js';

/** Commits the container of `key` and stops it. Resolves to the image. */
async function commitSandbox(world, sandbox) {
  const box = world.box(sandbox);
  await printed(box, 'true');
  const image = `localhost/${world.profile}:1`;
  world.cli('commit', world.containers()[0].id, image);
  await box.stop();
  return image;
}

describe.each(engines)('on $id, with an image that was committed from a sandbox', (engine) => {
  test("a stranger's container is never ours, for all its labels", async () => {
    const world = new World(engine);
    const image = await commitSandbox(world, { workspace: 'memory' });
    const id = world.cli('run', '--detach', '--network=none', '--entrypoint=sleep', image, '600');

    const supervisor = world.supervisor({ retention: ZERO_RETENTION });
    expect(await supervisor.list()).toEqual([]);
    expect(await supervisor.stopAll()).toEqual([]);
    expect(await supervisor.sandbox('key').stop()).toMatchObject({ container: 'absent' });
    expect(await supervisor.reap()).toMatchObject({ actions: [{ action: 'forget' }], errors: [] });
    // A stop that the exit has to finish.
    const host = world.host(
      "const box = supervisor.sandbox('key'); await box.exec('true'); box.stop(); process.exit()",
    );
    expect(await host.ended).toMatchObject({ code: 0 });
    expect(world.containers()).toMatchObject([{ id, state: 'running' }]);
  });

  test("our container takes over none of that sandbox's labels", async () => {
    const world = new World(engine);
    const first = world.supervisor();
    await printed(first.sandbox('key', { lifetime: 'session' }), 'true');
    const [{ id, labels }] = world.containers();
    const image = `localhost/${world.profile}:1`;
    world.cli('commit', id, image);

    const sandbox = { image, workspace: 'memory' };
    const second = world.supervisor({ sandbox });
    await printed(second.sandbox('copy'), 'echo kept >file');
    await second.close();
    // By this label, an exit removes what a supervisor owns.
    const owned = world.cli(
      'ps',
      '--quiet',
      '--no-trunc',
      `--filter=label=sandkeeper.owner=${labels['sandkeeper.owner']}`,
    );
    expect(owned).toBe(id);
    expect(await world.supervisor({ sandbox }).sandbox('copy').exec('cat file')).toMatchObject({ stdout: 'kept\n' });
  });
});

describe('once the format is raised', () => {
  test('what the older one stored is attached, listed, restored, reaped and removed at exit', async () => {
    const world = new World(mainEngine);
    const older = world.supervisor();
    for (const key of ['live', 'trashed', 'exiting', 'unused'])
      await printed(older.sandbox(key), `echo ${key} >file; echo ${key} >/marker`);
    await older.sandbox('trashed').reset();
    await older.close();

    const host = world.host(`const next = await import('${nextVersion(world)}');
      const open = (more) => next.createSupervisor({ ...${JSON.stringify(world.options())}, backend: next.docker({ binary: '${mainEngine.binary}' }), ...more });
      const newer = open();
      say((await newer.list()).map(({ key, state }) => key + ' ' + state));
      say((await newer.sandbox('live').exec('cat /marker')).stdout);
      await newer.sandbox('trashed').restore();
      say((await newer.sandbox('trashed').exec('cat file')).stdout);
      await newer.sandbox('exiting').exec('true');
      say(await open({ retention: { removeMs: 0 } }).reap());
      newer.sandbox('exiting').stop();
      process.exit();`);
    expect(await host.ended, host.stderr).toMatchObject({ code: 0 });
    expect(host.said).toMatchObject([
      ['exiting running', 'live running', 'unused running'],
      'live\n',
      'trashed\n',
      { actions: [{ key: 'unused', action: 'remove-container' }], errors: [] },
    ]);
    const formats = world.containers().map(({ key, labels }) => `${key} ${labels['sandkeeper.format']}`);
    expect(formats.sort()).toEqual(['live 1', 'trashed 2']);
    expect(storedFiles(world, 'data')).toHaveLength(4);
  });
});
