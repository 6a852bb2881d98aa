import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect, promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { kubernetes } from '../../../dist/index.js';
import { failureOf } from '../../support/world.js';
import { admin, ClusterWorld, cluster } from './cluster-world.js';
import { account } from './current-cluster.js';
import { base64, newCertificate } from './front.js';
import { backendWith, expectToWork, outputOf, POD, signal } from './plain-pod.js';

const GATEWAY = `system:serviceaccount:${cluster.namespace}:gateway`;
const API_VERSION = 'client.authentication.k8s.io/v1';
const { token } = account.user;
const newToken = (name = 'gateway') => admin('create', 'token', name);

/** A plug-in beside the kubeconfig. It prints what `issue` was last given, and notes each run. */
function pluginIn(world, code = 'cat "$FOLDER/credential"') {
  const script = `#!/bin/sh\nprintf '%s %s\\n' "$1" "$KUBERNETES_EXEC_INFO" >>"$FOLDER/runs"\n${code}\n`;
  writeFileSync(world.path('plugin'), script, { mode: 0o755 });
  const env = [{ name: 'FOLDER', value: world.dir }];
  return {
    exec: { apiVersion: API_VERSION, command: './plugin', args: ['get-token'], env, interactiveMode: 'IfAvailable' },
    runs: () => readFileSync(world.path('runs'), 'utf8').trim().split('\n'),
    issue: (status) =>
      writeFileSync(
        world.path('credential'),
        JSON.stringify({ apiVersion: API_VERSION, kind: 'ExecCredential', status }),
      ),
  };
}

/** A server that takes no token in `revoked`: the real one gets a spoilt one, and says 401. */
function revoking(world, revoked) {
  const intercept = ({ headers }, { pass }) => {
    if (revoked.some((each) => headers.authorization === `Bearer ${each}`)) headers.authorization = 'Bearer spoilt';
    pass();
  };
  return world.front({ intercept });
}

test('a context that is named is used, though another is current, and from a KUBECONFIG of several files', async () => {
  const world = new ClusterWorld();
  const contexts = [{ name: 'other', context: { cluster: 'tested', user: 'other', namespace: cluster.namespace } }];
  const users = [{ name: 'other', user: { token: newToken('default') } }];
  const other = { apiVersion: 'v1', kind: 'Config', 'current-context': 'other', contexts, users };
  writeFileSync(world.path('other'), JSON.stringify(other));
  process.env.KUBECONFIG = `${world.path('other')}:${cluster.kubeconfig}`;
  onTestFinished(() => void delete process.env.KUBECONFIG);
  await expectToWork(kubernetes({ context: cluster.context }));
  await expect(kubernetes().find(POD, signal)).rejects.toThrow(/:default" cannot get.*kubernetes-role\.yaml/);
});

test("a plug-in's token serves every call until it expires", async () => {
  const world = new ClusterWorld();
  const { exec, runs, issue } = pluginIn(world);
  const backend = backendWith(world, { user: { exec: { ...exec, provideClusterInfo: true } } });
  issue({ token, expirationTimestamp: '2020-01-01T00:00:00Z' });
  await backend.find(POD, signal);
  const before = runs().length;
  issue({ token, expirationTimestamp: '2999-01-01T00:00:00Z' });
  await Promise.all([1, 2, 3].map(() => backend.find(POD, signal)));
  await expectToWork(backend);
  expect(runs()).toHaveLength(before + 1);
  const [, argument, info] = /^(\S+) (.*)/.exec(runs()[0]);
  expect([argument, JSON.parse(info)]).toMatchObject([
    'get-token',
    { apiVersion: API_VERSION, spec: { interactive: false, cluster: { server: account.cluster.server } } },
  ]);
});

test('a plug-in is run again, once, when its token is turned down: by calls, or by a command', async () => {
  const world = new ClusterWorld();
  const { exec, runs, issue } = pluginIn(world);
  const revoked = [];
  const backend = backendWith(world, { cluster: (await revoking(world, revoked)).entry, user: { exec } });
  const second = newToken();
  issue({ token });
  await backend.find(POD, signal);
  revoked.push(token);
  issue({ token: second });
  await Promise.all([1, 2, 3].map(() => backend.find(POD, signal)));
  expect(runs()).toHaveLength(2);
  revoked.push(second);
  issue({ token: newToken() });
  expect(await outputOf(backend, 'echo in')).toEqual({ stdout: 'in\n', stderr: '' });
  expect(runs()).toHaveLength(3);
});

test.each([
  ['fails', 'echo SECRET; echo session over >&2; exit 1', {}, /plug-in.*failed: session over/],
  ['prints something else', 'echo \'{"token": SECRET\'', {}, /plug-in.*no ExecCredential/],
  ['is missing', '', { command: './absent' }, /plug-in.*absent, is not installed/],
  ['hangs', 'exec sleep 600', {}, /plug-in.*did not finish/],
])('a plug-in that %s is named in the error, without its output', async (_, code, change, message) => {
  const world = new ClusterWorld();
  const backend = backendWith(world, { user: { exec: { ...pluginIn(world, code).exec, ...change } } });
  const failure = await failureOf(backend.find(POD, signal));
  expect([failure.code, failure.message]).toEqual(['ENGINE_UNAVAILABLE', expect.stringMatching(message)]);
  expect(inspect(failure)).not.toContain('SECRET');
});

test('a token file that is replaced counts from the next call', async () => {
  const world = new ClusterWorld();
  writeFileSync(world.path('token'), `${newToken('default')}\n`);
  const backend = backendWith(world, { user: { tokenFile: 'token' } });
  await expect(backend.find(POD, signal)).rejects.toThrow(/:default" cannot get/);
  writeFileSync(world.path('token'), `${token}\n`);
  await expectToWork(backend);
});

test('a new token or address in the kubeconfig is taken up when the old one fails, in the same context', async () => {
  const world = new ClusterWorld();
  const revoked = [];
  const front = await revoking(world, revoked);
  const kubeconfig = world.kubeconfig({ cluster: front.entry }, 'config');
  const backend = kubernetes({ kubeconfig });
  await expectToWork(backend);
  revoked.push(token);
  const failure = await failureOf(backend.find(POD, signal));
  expect([failure.code, failure.message]).toEqual(['ENGINE_UNAVAILABLE', expect.stringContaining('credentials')]);

  world.kubeconfig({ cluster: front.entry, user: { token: newToken() } }, 'config');
  await expectToWork(backend);
  front.close();
  writeFileSync(
    kubeconfig,
    JSON.stringify({ ...JSON.parse(readFileSync(cluster.kubeconfig)), 'current-context': 'gone' }),
  );
  await expectToWork(backend);
});

// These need the cluster's authority, or root.
if (cluster.private) {
  const [authority, authorityKey] = ['tls.crt', 'tls.key'].map((name) => join(cluster.dir, name));
  const certificateOf = (name) => newCertificate('-subj', `/CN=${name}`, '-CA', authority, '-CAkey', authorityKey);

  test('a client certificate works inline, from a plug-in, and from files that are replaced', async () => {
    const world = new ClusterWorld();
    const { cert, key } = certificateOf(GATEWAY);
    const inline = { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
    await expectToWork(backendWith(world, { user: inline }));

    const { exec, issue } = pluginIn(world);
    issue({ clientCertificateData: cert, clientKeyData: key });
    await expectToWork(backendWith(world, { user: { exec } }));

    const store = (pair) => Object.entries(pair).map(([name, content]) => writeFileSync(world.path(name), content));
    store(certificateOf('stranger'));
    const backend = backendWith(world, { user: { 'client-certificate': 'cert', 'client-key': 'key' } });
    await expect(backend.find(POD, signal)).rejects.toThrow(/"stranger" cannot get/);
    store({ cert, key });
    await expectToWork(backend);
  });

  test('impersonation applies to calls and to commands', async () => {
    const world = new ClusterWorld();
    const administrator = { 'client-certificate': authority, 'client-key': authorityKey };
    const nobody = backendWith(world, { user: { ...administrator, as: 'zoë' } });
    await expect(nobody.find(POD, signal)).rejects.toThrow(/"zoë" cannot get/);
    expect(await outputOf(nobody, 'echo in')).toEqual({ stdout: '', stderr: expect.stringMatching(/"zoë" cannot/) });

    admin('create', 'rolebinding', world.profile, '--role=sandkeeper', `--group=${world.profile}`);
    const extra = { 'example.org/reason': ['a test'] };
    const identity = { as: GATEWAY.replace(/gateway$/, 'default'), 'as-uid': 'u-1', 'as-user-extra': extra };
    const groups = ['system:authenticated', world.profile];
    await expectToWork(backendWith(world, { user: { ...administrator, ...identity, 'as-groups': groups } }));

    const front = await world.front();
    await failureOf(backendWith(world, { cluster: front.entry, user: { token, ...identity } }).find(POD, signal));
    expect(front.requests.at(-1).headers).toMatchObject({
      'user-agent': 'sandkeeper',
      'impersonate-uid': 'u-1',
      'impersonate-extra-example.org%2freason': 'a test',
    });
  });

  test("with no kubeconfig, a pod's own account and namespace are used, and its token as it is rotated", async () => {
    const world = new ClusterWorld();
    const folder = world.path('secrets/kubernetes.io/serviceaccount');
    mkdirSync(folder, { recursive: true });
    const files = { token: newToken('default'), namespace: cluster.namespace, 'ca.crt': readFileSync(authority) };
    for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
    writeFileSync(world.path('rotated'), token);
    const program = `
      import { renameSync } from 'node:fs';
      import { createSupervisor, kubernetes } from '${new URL('../../../dist/index.js', import.meta.url)}';
      const backend = kubernetes();
      setInterval(() => {}, 1000);
      const supervisor = createSupervisor({ ...${JSON.stringify(world.options({ sandbox: { lifetime: 'session' } }))}, backend });
      console.log(await supervisor.list().catch(({ message }) => /default" cannot list/.test(message)));
      renameSync('${world.path('rotated')}', '${folder}/token');
      console.log((await supervisor.sandbox('key').exec('printf in')).stdout);
      console.log((await backend.diagnose(new AbortController().signal))[1].detail);
      process.exit();`;
    // The folder is mounted where the kubelet puts it, for this one process.
    const mounted = ['--mount', 'sh', '-c', 'mount --bind "$HOME" /var/run && exec "$@"', 'sh'];
    const { hostname, port } = new URL(account.cluster.server);
    const env = {
      PATH: process.env.PATH,
      HOME: world.dir,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
    };
    const node = [process.execPath, '--input-type=module', '--eval', program];
    const { stdout } = await promisify(execFile)('unshare', [...mounted, ...node], { env });
    expect(stdout).toBe('true\nin\nstraight to the API server\n');
    expect(world.objects('pods')).toEqual([]);
  });
}

const PREFERENCES = 'apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n';
const allowing = (field, program) =>
  `credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:\n  - ${field}: ${program}\n`;

/** A backend whose context has a plug-in, under a kuberc in the user's home. */
function underKuberc(world, policy, variables) {
  const { exec, issue } = pluginIn(world);
  issue({ token });
  mkdirSync(world.path('.kube'));
  writeFileSync(world.path('.kube/kuberc'), PREFERENCES + policy);
  const before = { ...process.env };
  Object.assign(process.env, { HOME: world.dir, ...variables });
  onTestFinished(() => {
    for (const name of Object.keys({ HOME: '', ...variables })) delete process.env[name];
    Object.assign(process.env, before);
  });
  return kubernetes({ kubeconfig: world.kubeconfig({ user: { exec } }), binary: world.binary });
}

test.each([
  ['directly', 'credentialPluginPolicy: DenyAll', /DenyAll/],
  ['through kubectl', 'credentialPluginPolicy: DenyAll', /DenyAll/],
  ['directly', allowing('command', 'plugin'), /does not have it/],
  ['directly', 'credentialPluginPolicy: denyall', /must be AllowAll/],
  ['directly', 'credentialPluginPolicy: [', /not valid YAML/],
])('a plug-in that the kuberc does not allow is never run (%s, %j)', async (route, policy, cause) => {
  const world = new ClusterWorld(route);
  const backend = underKuberc(world, policy);
  for (const call of [() => backend.find(POD, signal), () => backend.exec(POD, 'true')])
    expect(await failureOf(call())).toMatchObject({ code: 'ENGINE_UNAVAILABLE', message: cause });
  expect(backend.removeSync([{ 'sandkeeper.scope': world.scope }], 5000)).toBe(false);
  expect(existsSync(world.path('runs'))).toBe(false);
  await expectToWork(backendWith(world, {}));
});

test.each([
  ['by its path', (world) => [allowing('name', world.path('plugin'))]],
  ['by a name on PATH', (world) => [allowing('command', 'plugin'), { PATH: `${world.dir}:${process.env.PATH}` }]],
  ['with no policy', () => ['defaults: []']],
  ['by being turned off', () => ['credentialPluginPolicy: DenyAll', { KUBERC: 'off' }]],
])('a plug-in that the kuberc allows %s is run', async (_, setting) => {
  const world = new ClusterWorld();
  await expectToWork(underKuberc(world, ...setting(world)));
  expect(existsSync(world.path('runs'))).toBe(true);
});
