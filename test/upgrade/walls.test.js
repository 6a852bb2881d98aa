// Older releases left the network open by default.
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { printed } from '../support/inside.js';
import { PORT, reaching } from '../support/internet.js';
import { engineNamed, failureOf, mainEngine, World } from '../support/world.js';
import { importRelease } from './release.js';

const releases = {};
beforeAll(async () => {
  for (const version of ['0.1.0', '0.2.0']) releases[version] = await importRelease(version);
}, 900_000);

/** The key `key` as that version left it, beside an open sandbox with a server. `knock` prints something if it gets there. */
async function leftBy(version, engine, sandbox) {
  const world = new World(engine);
  const neighbour = world.supervisor().sandbox('neighbour', { network: true });
  await neighbour.spawn(`nc -ll -p ${PORT} -e echo hello`);
  await neighbour.ports.wait(PORT);
  const address = await printed(neighbour, 'hostname -i');
  const knock = reaching([address]);
  const backend = releases[version][engine.name]({ binary: engine.binary });
  const old = releases[version].createSupervisor({ ...world.options({ sandbox }), backend });
  onTestFinished(() => old.close());
  expect(await printed(old.sandbox('key'), `echo work >file; echo installed >/usr/bin/tool; ${knock}`)).not.toBe('');
  await old.close();
  const container = () => world.containers().find(({ key }) => key === 'key');
  return { world, address, knock, container };
}

test.each([
  ['0.1.0', 'docker'],
  ['0.2.0', 'docker'],
  ['0.2.0', 'podman'],
])(
  'a container of %s on %s gets the walls at its next use and after a sleep, and keeps all that it has',
  async (version, id) => {
    const { world, knock, container } = await leftBy(version, engineNamed(id));
    const before = container().id;
    const box = world.box({}, { retention: { sleepMs: 0 } });
    expect(await printed(box, `cat file /usr/bin/tool; ${knock}`)).toBe('work\ninstalled');
    expect(await failureOf(world.box({ network: true }).exec('true'))).toMatchObject({ code: 'SPEC_CONFLICT' });
    await box.release();
    await expect.poll(() => container().state, { interval: 500 }).toBe('exited');
    expect(await printed(box, `cat /usr/bin/tool; ${knock}`)).toBe('installed');
    expect(container().id).toBe(before);
  },
);

test.each([
  ['said so all along', { network: true }],
  ['says so as it upgrades', {}],
])('a host that wants an open network, and %s, keeps its container', async (_, sandbox) => {
  const { world, knock, container } = await leftBy('0.2.0', mainEngine, sandbox);
  const before = container().id;
  expect(await printed(world.box({ network: true }), knock)).not.toBe('');
  expect(await printed(world.supervisor().attach('key'), knock)).not.toBe('');
  expect(container().id).toBe(before);
});

test('an older container is fenced though another handle looked at it first, or it was restarted while held', async () => {
  const { world, knock, container } = await leftBy('0.2.0', mainEngine);
  const before = container().id;
  const supervisor = world.supervisor();
  await supervisor.sandbox('key', { network: true }).jobs();
  const box = supervisor.sandbox('key');
  expect(await printed(box, `cat file; ${knock}`)).toBe('work');

  // The host is blocked meanwhile, so the container runs again by the time that it reconnects.
  world.cli('restart', before);
  expect(await printed(box, `cat file; ${knock}`)).toBe('work');
  expect(container().id).toBe(before);
});

test('an older container goes on reaching a proxy that forwardEnv names', async () => {
  const sandbox = { forwardEnv: ['ALL_PROXY'] };
  const { world, address, knock, container } = await leftBy('0.2.0', mainEngine, sandbox);
  const before = container().id;
  const box = world.box(sandbox, { hostEnv: { ALL_PROXY: `http://${address}:${PORT}` } });
  expect([await printed(box, knock), container().id]).toEqual([address, before]);
});

test.each([
  ["can't be fenced", {}, ['--runtime=runsc']],
  ['is given allowPrivate', { allowPrivate: ['10.99.0.1'] }, []],
])('an older container that %s is replaced, and hands on its installs', async (_, sandbox, extraArgs) => {
  const world = new World(mainEngine);
  const backend = releases['0.2.0'].docker({ binary: mainEngine.binary, extraArgs });
  const old = releases['0.2.0'].createSupervisor({ ...world.options(), backend });
  onTestFinished(() => old.close());
  await printed(old.sandbox('key'), 'echo work >file; echo installed >/usr/bin/tool');
  await old.close();
  const [before] = world.containers();
  const box = world.box(sandbox, { backend: world.backend({ extraArgs }) });
  expect(await printed(box, 'cat file /usr/bin/tool')).toBe('work\ninstalled');
  expect(world.containers().map(({ id }) => id === before.id)).toEqual([false]);
});
