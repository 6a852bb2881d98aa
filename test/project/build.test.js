import { describe, expect, test } from 'vitest';
import { local } from '../../dist/index.js';
import { postgresImage } from '../../fixtures/images/postgres.js';
import { printed, warningsOf } from '../support/inside.js';
import { HostProject, summary } from '../support/projects.js';
import { engines, failureOf, mainEngine, World } from '../support/world.js';

const build = { dockerfile: 'Dockerfile.dev' };
const startsIn = (world) => world.eventsOf('build').filter(({ phase }) => phase === 'start').length;

describe.each(engines)('a build on $name', (engine) => {
  test('has no ignored file, shows its progress, and is cached until its inputs change', async () => {
    const dockerfile = `FROM ${engine.images.bash}\nCOPY . /app\n`;
    const project = HostProject.committed({
      'Dockerfile.dev': dockerfile,
      '.gitignore': '.env\n',
      '.env': 'SECRET',
      a: 'one\n',
    });
    const world = new World(engine);
    const boxOf = (key) => world.supervisor().sandbox(key, { project: project.root, build });
    expect(await printed(boxOf('first'), 'ls -A /app | xargs; touch /opt-mark')).toBe('.gitignore Dockerfile.dev a');
    expect(
      world
        .eventsOf('build')
        .map(({ reason }) => reason)
        .join('\n'),
    ).toMatch('COPY . /app');

    project.write({ '.env': 'another' });
    await boxOf('second').prewarm();
    expect(startsIn(world)).toBe(1);
    project.write({ a: 'two\n' });
    expect(await printed(boxOf('third'), 'cat /app/a')).toBe('two');
    expect(await printed(boxOf('first'), 'cat /app/a; ls /opt-mark')).toBe('one\n/opt-mark');
    expect(startsIn(world)).toBe(2);
  });
});

test('a failed build names its cause and costs no container, and a mended Dockerfile replaces it', async () => {
  const from = `FROM ${mainEngine.images.bash}\n`;
  const [world, project] = [new World(mainEngine), new HostProject({ 'Dockerfile.dev': `${from}ENV STEP=1` })];
  const use = async (task) => {
    const supervisor = world.supervisor();
    return task(supervisor.sandbox('key', { project: project.root, build })).finally(() => supervisor.close());
  };
  expect(await use((box) => printed(box, 'echo work >note; echo $STEP'))).toBe('1');
  const before = world.containers();
  project.write({ 'Dockerfile.dev': `${from}COPY absent /` });
  expect(await use((box) => failureOf(box.exec('true')))).toMatchObject({
    code: 'IMAGE_UNAVAILABLE',
    message: /absent/,
  });
  expect(world.containers()).toEqual(before);
  project.write({ 'Dockerfile.dev': `${from}ENV STEP=2` });
  expect(await use((box) => printed(box, 'cat note; echo $STEP'))).toBe('work\n2');

  const [{ id }] = world.containers();
  expect(await printed(world.box({ image: undefined }), 'echo $STEP')).toBe('2');
  expect(world.containers()).toMatchObject([{ id }]);
  expect(() =>
    world.supervisor({ backend: local(), sandbox: { image: undefined, project: project.root, build } }),
  ).toThrow(/can't build/);
});

test('a changed Dockerfile reaches a key that was packed, or was given its container by a diff; a fork builds nothing', async () => {
  const [world, project] = [new World(mainEngine), new HostProject()];
  const step = (number) =>
    project.write({ 'Dockerfile.dev': `FROM ${mainEngine.images.bash}\nENV STEP=${number}\nCOPY . /app` });
  const use = async (task) => {
    const supervisor = world.supervisor();
    return task(supervisor.sandbox('key', { project: project.root, build })).finally(() => supervisor.close());
  };
  const stepAfterDiff = (box) => box.project.diff().then(() => printed(box, 'echo $STEP'));
  const pack = async () => {
    world.cli('kill', world.containers().find(({ key }) => key === 'key').id);
    await world.supervisor({ retention: { removeMs: 0 } }).reap();
    expect(world.containers()).toEqual([]);
  };
  step(1);
  await use((box) => box.prewarm().then(() => box.stop()));
  step(2);
  await use((box) => box.project.diff());
  expect(startsIn(world)).toBe(1);
  expect(await use(stepAfterDiff)).toBe('2');

  await use((box) => printed(box, 'touch /installed'));
  await pack();
  project.write({ other: 'is no reason to lose what was installed\n' });
  expect(await use((box) => printed(box, 'ls /installed'))).toBe('/installed');
  await pack();
  step(3);
  expect(await use((box) => printed(box, 'echo $STEP'))).toBe('3');

  project.write({ 'Dockerfile.dev': 'broken' });
  const twin = await world
    .supervisor({ startFrom: 'record', sandbox: { image: undefined } })
    .sandbox('key')
    .fork('twin');
  expect(await printed(twin, 'echo $STEP')).toBe('3');
  expect(startsIn(world)).toBe(3);
});

test('a project with a devcontainer.json and PostgreSQL passes its tests in three forks at once', {
  timeout: 400_000,
}, async () => {
  const project = HostProject.committed({
    '.devcontainer/devcontainer.json': `{
      // Comments and trailing commas, as editors write them.
      "name": "shop", /* "image": "none", */
      "build": { "dockerfile": "Dockerfile", "args": { "BASE": "${postgresImage(mainEngine)}", }, },
      "containerEnv": { "PGHOST": "127.0.0.1", "PGDATABASE": "postgres", "DOCS": "https://example.test/*", "KEY": "\${localEnv:HOME}" },
      "remoteUser": "agent",
      "postCreateCommand": "initdb --no-sync --auth=trust ~/db",
      "runArgs": ["--privileged"],
    }`,
    '.devcontainer/Dockerfile': 'ARG BASE\nFROM $BASE\nUSER root\n',
    'test.sh': `psql -qc 'create table orders (who text)' -c "insert into orders values ('$1')" && psql -Atc 'table orders' >result`,
  });
  const world = new World(mainEngine);
  // A fork has its source's pid file.
  const db = { command: "rm -f ~/db/postmaster.pid; postgres -D ~/db -k '' -c fsync=off", port: 5432 };
  const box = world.supervisor().sandbox('key', { project: project.root, build: 'devcontainer', services: { db } });
  const READY = 'until pg_isready -q; do sleep 0.1; done';
  expect(await printed(box, `${READY}; echo "$(whoami) $DOCS [$KEY]"; git status --short`)).toBe(
    'agent https://example.test/* []',
  );
  expect(warningsOf(world)).toMatchObject([/left out: runArgs, containerEnv.KEY/]);

  const { id } = await box.snapshot();
  const attempt = async (key) => {
    const fork = await box.fork(key, { from: id });
    await printed(fork, `${READY}; sh test.sh ${key}`);
    const diff = await fork.project.diff();
    return [...summary(diff), diff.patch.split('\n').at(-2)];
  };
  const keys = ['one', 'two', 'three'];
  expect(await Promise.all(keys.map(attempt))).toEqual(keys.map((key) => ['added result', `+${key}`]));
  expect(startsIn(world)).toBe(1);
});
