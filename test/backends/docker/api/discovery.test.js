import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { docker, podman } from '../../../../dist/index.js';
import { servePodman, socketOf, variablesFor } from '../../../../fixtures/engines/api.js';
import { clientsOf } from '../../../support/engine-api.js';
import { printed, withHostVariables, writeFiles } from '../../../support/inside.js';
import { withoutDoor } from '../../../support/retention.js';
import { engineNamed, mainEngine, World } from '../../../support/world.js';

const otherDocker = engineNamed('docker-20');

/** Runs a command in a sandbox on the world's own engine, and tells how its exec got there. */
async function routeOf(world, backend) {
  const box = world.box({}, { backend: withoutDoor(backend) });
  await printed(box, 'true');
  const [{ name }] = world.containers();
  return { box, route: clientsOf(name).length > 0 ? 'CLI' : 'API' };
}

async function expectRoute(world, backend, expected, change) {
  const { box, route } = await routeOf(world, backend);
  expect(route).toBe(expected);
  await change?.();
  expect(await box.stop()).toMatchObject({ container: 'removed' });
  expect(world.containers()).toEqual([]);
  return box;
}

describe('Docker', () => {
  test("takes the current context's socket, and an edit to the context parts neither route from it", async () => {
    const world = new World(mainEngine);
    withHostVariables({ ...variablesFor(mainEngine), DOCKER_HOST: '', DOCKER_CONFIG: join(world.dir, 'config') });
    const context = (...args) => execFileSync(mainEngine.client, ['context', ...args], { stdio: 'pipe' });
    context('create', 'mine', `--docker=host=unix://${socketOf(mainEngine)}`);
    context('use', 'mine');
    const edit = () => context('update', 'mine', `--docker=host=unix://${socketOf(otherDocker)}`);
    const box = await expectRoute(world, docker(), 'API', edit);
    await printed(box, 'true');
    expect(world.states()).toEqual(['running']);
  });

  test('leaves a remote engine to the client', async () => {
    const relay = createServer({ allowHalfOpen: true }, (client) => {
      const engine = connect({ path: socketOf(mainEngine), allowHalfOpen: true }).on('error', () => client.destroy());
      client
        .on('error', () => engine.destroy())
        .pipe(engine)
        .pipe(client);
    });
    onTestFinished(() => void relay.close());
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    withHostVariables({ ...variablesFor(mainEngine), DOCKER_HOST: `tcp://127.0.0.1:${relay.address().port}` });
    await expectRoute(new World(mainEngine), docker(), 'CLI');
  });

  test('leaves it to a client that was named', async () => {
    withHostVariables(variablesFor(mainEngine));
    await expectRoute(new World(mainEngine), docker({ binary: mainEngine.client }), 'CLI');
  });

  test('leaves it to a script on PATH, which may lead elsewhere than DOCKER_HOST does', async () => {
    const PATH = `${dirname(mainEngine.binary)}:${process.env.PATH}`;
    withHostVariables({ ...variablesFor(otherDocker), PATH });
    await expectRoute(new World(mainEngine), docker(), 'CLI');
  });
});

describe('Podman', () => {
  const engine = engineNamed('podman');

  /** A `podman` on PATH that works on its own storage, whichever service is offered. */
  async function offer(world, served) {
    const socket = join(world.dir, 'podman.sock');
    const end = await servePodman(served, socket);
    onTestFinished(end);
    writeFiles(world.dir, { 'bin/podman': `#!/bin/sh\nunset CONTAINER_HOST\nexec ${engine.binary} "$@"\n` });
    return { end, variables: { CONTAINER_HOST: `unix://${socket}`, PATH: `${world.dir}/bin:${process.env.PATH}` } };
  }

  /** The variables would steer the test's own calls to the client, so the backend sees them at its first call only. */
  async function backendWith(variables) {
    const before = { ...process.env };
    const backend = podman();
    Object.assign(process.env, variables);
    const first = backend.list({ no: 'such' }, new AbortController().signal);
    process.env.PATH = before.PATH;
    delete process.env.CONTAINER_HOST;
    await first;
    return backend;
  }

  test("takes a service that has the client's storage, and does without it once it has ended", async () => {
    const world = new World(engine);
    const { end, variables } = await offer(world, engine);
    await expectRoute(world, await backendWith(variables), 'API', end);
  });

  test('leaves a service that has other storage', async () => {
    const world = new World(engine);
    const { variables } = await offer(world, engineNamed('podman-distro'));
    await expectRoute(world, await backendWith(variables), 'CLI');
  });
});
