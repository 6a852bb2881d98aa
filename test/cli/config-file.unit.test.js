import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readConfigFile } from '../../dist/cli/config-file.js';
import { sandboxOptions } from '../../dist/options/sandbox.js';
import { failureOf, scratchFolder } from '../support/world.js';

async function read(text) {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'config'), text);
  const { sandbox, backend } = await readConfigFile(join(folder, 'config'));
  return { folder, backend, sandbox: sandboxOptions(sandbox, 'options') };
}

test.each(['.', './data', '../data', 'data/sub', '.cache', '_build', 'my data', 'données'])(
  "a mount of %j starts at the file's folder",
  async (source) => {
    const { folder, sandbox } = await read(JSON.stringify({ mounts: [`${source}:/a:ro`, { source, target: '/b' }] }));
    expect(sandbox.mounts).toMatchObject([
      { source: join(folder, source), target: '/a', readOnly: true },
      { source: join(folder, source), target: '/b', readOnly: false },
    ]);
  },
);

test("a volume's name and an absolute path stay as they are", async () => {
  const { sandbox } = await read('mounts: [cache:/a, /srv/data:/b]');
  expect(sandbox.mounts).toMatchObject([
    { type: 'volume', source: 'cache' },
    { type: 'bind', source: '/srv/data' },
  ]);
});

test("the backend's paths start at the file's folder, and a program's name stays a name", async () => {
  const { folder, backend } = await read('backend: { kubeconfig: cluster.yaml, binary: bin/kubectl }');
  expect(backend).toEqual({ kubeconfig: join(folder, 'cluster.yaml'), binary: join(folder, 'bin/kubectl') });
  expect((await read('backend: { binary: kubectl }')).backend).toEqual({ binary: 'kubectl' });
});

test('variables, labels and tokens stay as they were written', async () => {
  const egress = 'egress: { proxyUrl: "http://127.0.0.1:1", caCertPath: ca.pem, tokens: { PIN: 007, ID: 12e3 } }';
  const { sandbox } = await read(`env: { V: 1.10, EMPTY: "" }\nlabels: { build: 010 }\n${egress}`);
  expect([sandbox.env, sandbox.labels, sandbox.egress.tokens]).toEqual([
    { V: '1.10', EMPTY: '' },
    { build: '010' },
    { PIN: '007', ID: '12e3' },
  ]);
});

test.each([
  ['', /config has no settings in it/],
  ['env:\n  TOKEN:\n', /config: options.env.TOKEN must be a string/],
  ['{ "env": { "TOKEN": null } }', /config: options.env.TOKEN must be a string/],
  ['env:\n  TOKEN: #hunter2\n', /config: options.env.TOKEN must be a string/],
  ['env:\n  TOKEN: !hunter2 x\n', /config:2 .*Quote a value that starts with !/],
  ['env: { TOKEN:hunter2 }', /must be a variable name .*"TOKEN:…"/],
  ['env: { TOKEN hunter2 }', /must be a variable name .*"TOKEN …"/],
])('%j is refused with its cause, and shows no secret', async (text, cause) => {
  const { code, message } = await failureOf(read(text));
  expect([code, message]).toEqual(['INVALID_OPTION', expect.stringMatching(cause)]);
  expect(message).not.toContain('hunter2');
});
