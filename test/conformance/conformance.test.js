import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { conformanceTests } from '../../dist/conformance/index.js';
import { local } from '../../dist/index.js';
import { servePodman, servesApi } from '../../fixtures/engines/api.js';
import { isRootOnLinux } from '../../fixtures/engines/packages.js';
import { shareOf } from '../support/suites.js';
import { allEngines, backendOf, HOST_LIBRARY, mainEngine, World } from '../support/world.js';

const directory = mkdtempSync(join(tmpdir(), 'sandkeeper-test-'));
afterAll(() => rmSync(directory, { recursive: true, force: true }));

// Each group takes one route through our code, and shares the cases out. Any other subject runs them all.
const GROUPS = [
  ['docker by CLI', 'docker-20 by CLI'],
  ['docker-20 by API', 'docker-rootless'],
  ['podman by CLI', 'podman-distro by CLI', 'podman-rootless'],
  ['podman by API', 'podman-distro by API'],
];

function casesFor(name, subject) {
  const group = (isRootOnLinux && GROUPS.find((names) => names.includes(name))) || [name];
  return shareOf(conformanceTests(subject), group.indexOf(name), group.length);
}

// A rootless engine serves only its own user.
const forAnotherUser = allEngines.filter(({ rootless, user }) => rootless && user);
const subjectOf = (engine, route, options) => ({
  name: `${engine.id} by ${route}`,
  backend: () => backendOf(engine, options),
  sandbox: { image: engine.images.bash, ...engine.sandbox },
  isSingleUser: engine.isSingleUser,
});
const subjects = [];
for (const engine of allEngines.filter((engine) => !forAnotherUser.includes(engine))) {
  if (servesApi(engine)) subjects.push(subjectOf(engine, 'API'));
  subjects.push(subjectOf(engine, 'CLI', { binary: engine.binary }));
  if (engine.name !== 'podman' || !engine.client) continue;
  const socket = join(directory, `${engine.id}.sock`);
  beforeAll(() => servePodman(engine, socket));
  subjects.push(subjectOf(engine, 'API', { socket }));
}
// What needs no engine, or any one, runs with the main engine.
const hasMainEngine = allEngines.includes(mainEngine);
if (hasMainEngine && process.platform === 'linux')
  subjects.push({ name: 'local', backend: () => local({ directory }) });

describe.each(subjects)('$name', (subject) => {
  for (const { name, run } of casesFor(subject.name, subject)) {
    // Only in the partial run of a user without root, whose Podman has no second user to give.
    if (subject.isSingleUser && name.startsWith('capability execAsRoot')) continue;
    test(name, () => expect(run()).resolves.toBeUndefined());
  }
});

describe.each(forAnotherUser)('$id', (engine) => {
  test.each(casesFor(engine.id, subjects[0]).map(({ name }) => name))('%s', async (name) => {
    const body = `const { conformanceTests } = await import('${HOST_LIBRARY}/conformance.js');
      const subject = { backend: () => backend(${JSON.stringify(servesApi(engine) ? {} : { binary: engine.binary })}), sandbox: { image: '${engine.images.bash}' } };
      await conformanceTests(subject).find(({ name }) => name === ${JSON.stringify(name)}).run();`;
    await expect(new World(engine).inHost(body)).resolves.toBeUndefined();
  });
});

test.runIf(hasMainEngine)('the suite fails a backend that only claims to remove', async () => {
  const [{ backend, sandbox }] = subjects;
  let lies = 1;
  const liar = () => {
    const honest = backend();
    return { ...honest, remove: async (...args) => (lies-- > 0 ? new Map() : honest.remove(...args)) };
  };
  const { run } = conformanceTests({ backend: liar, sandbox }).find(({ name }) => name.endsWith('for persistent'));
  await expect(run()).rejects.toThrow('containers after stop()');
});
