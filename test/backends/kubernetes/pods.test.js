import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { kubernetes } from '../../../dist/index.js';
import { asAdmin } from '../../../fixtures/engines/cluster.js';
import { withHostVariables } from '../../support/inside.js';
import { nextVersion } from '../../support/next-version.js';
import { failureOf } from '../../support/world.js';
import { admin, ClusterWorld, cluster, ROUTES } from './cluster-world.js';

const NO_NODE = { nodeSelector: { 'sandkeeper.test/no-such': 'node' } };
const SLOWLY = { interval: 500 };

function provide(object) {
  asAdmin(cluster, ['create', '--validate=false', '--filename=-'], JSON.stringify(object));
  onTestFinished(() => admin('delete', object.kind, object.metadata.name));
}

test('a pod is hardened, limited, has an init, and gets nothing of the cluster', async () => {
  const world = new ClusterWorld();
  admin('create', 'service', 'clusterip', world.profile, '--tcp=80');
  const box = world.box({ cpus: 0.5, memoryMb: 600, diskMb: 500, shmMb: 16, tmpMb: 512 });
  const outputOf = async (command) => (await box.exec(command)).stdout.trim();
  // CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID.
  expect(await outputOf(`echo $(grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status)`)).toBe(
    'CapBnd: 00000000000000eb NoNewPrivs: 1 Seccomp: 2',
  );
  expect(await outputOf('ls /run/secrets /var/run/secrets; env | grep -e ^TEST_ -e KEEPER=')).toBe('');
  const sizes = `for d in /tmp /var/tmp /dev/shm; do df -Pm $d | awk 'NR == 2 { printf "%s ", $2 }'; done`;
  expect(await outputOf(sizes)).toBe('512 512 16');
  expect(await outputOf('cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes')).toBe(
    String(600 * 2 ** 20),
  );

  const orphan = await outputOf(`sh -c 'sleep 0.1 & echo $!'`);
  await expect.poll(async () => (await box.exec(`test -e /proc/${orphan}`)).exitCode).toBe(1);
  expect(world.objects('pods')[0].spec.containers[0].resources).toEqual({
    limits: { cpu: '500m', memory: '600Mi', 'ephemeral-storage': '2548Mi' },
    requests: { cpu: '10m', memory: '32Mi', 'ephemeral-storage': '0' },
  });
  expect((await world.supervisor().list())[0].unenforced).toEqual(['pids']);
});

test.each(ROUTES)(
  'env values are in a Secret that goes with the pod, and in no other object or command line (%s)',
  async (route) => {
    const world = new ClusterWorld(route);
    const secret = 'hunter2-$(HOME)-$$';
    const noting = await world.faulty({
      shell: 'printf "%s\\n" "$*" >>"$dir/arguments"',
      intercept({ url }, { pass }) {
        appendFileSync(world.path('arguments'), `${decodeURIComponent(url)}\n`);
        pass();
      },
    });
    const box = world.box({ env: { PASSWORD: secret }, labels: { team: 'blue', note: 'not a label value!' } }, noting);
    expect((await box.exec('printf %s "$PASSWORD"')).stdout).toBe(secret);
    const encoded = Buffer.from(secret).toString('base64');
    expect(world.objects('secrets').map(({ data }) => data)).toEqual([{ PASSWORD: encoded }]);
    const inSight = JSON.stringify([
      world.objects('pods,pvc,leases'),
      world.events,
      readFileSync(join(world.dir, 'arguments'), 'utf8'),
    ]);
    for (const form of ['hunter2', encoded]) expect(inSight).not.toContain(form);

    const [pod] = world.objects('pods', 'team=blue', 'sandkeeper.key=key', `sandkeeper.profile=${world.profile}`);
    expect(JSON.parse(pod.metadata.annotations['sandkeeper.labels']).note).toBe('not a label value!');
    admin('delete', 'pod', pod.metadata.name);
    await expect.poll(() => world.objects('secrets'), SLOWLY).toEqual([]);
  },
);

test('network: false makes a policy that denies all traffic of that pod alone', async () => {
  const world = new ClusterWorld();
  const supervisor = world.supervisor({ sandbox: { workspace: 'memory' } });
  await Promise.all([
    supervisor.sandbox('shut', { network: false }).exec('true'),
    supervisor.sandbox('open').exec('true'),
  ]);
  const policies = world.objects('networkpolicies').map(({ spec: { podSelector, ...rules } }) => {
    const selected = world.objects('pods', ...Object.entries(podSelector.matchLabels).map((pair) => pair.join('=')));
    return { rules, keys: selected.map(({ metadata }) => metadata.labels['sandkeeper.key']) };
  });
  // The one that let it out for the check selects it no more.
  const policyTypes = ['Ingress', 'Egress'];
  expect(policies).toEqual([
    { rules: { policyTypes, egress: [{}] }, keys: [] },
    { rules: { policyTypes }, keys: ['shut'] },
  ]);
});

test('placement and pull secrets pass through, and a change of placement replaces the pod', async () => {
  const world = new ClusterWorld();
  provide({ apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name: world.profile }, handler: 'runc' });
  const toleration = { key: 'sandboxes', operator: 'Exists', effect: 'NoSchedule' };
  const placement = { runtimeClassName: world.profile, nodeSelector: { 'kubernetes.io/os': 'linux' } };
  const box = world.box(
    { entrypoint: 'image' },
    { ...placement, tolerations: [toleration], imagePullSecrets: ['registry'] },
  );
  expect((await box.exec('touch file; ls')).stdout).toBe('file\n');
  expect(world.objects('pods')[0].spec).toMatchObject({
    ...placement,
    tolerations: expect.arrayContaining([toleration]),
    imagePullSecrets: [{ name: 'registry' }],
  });
  await box.release();
  expect(await world.box({ entrypoint: 'image' }).exec('ls')).toMatchObject({ stdout: 'file\n', recreated: true });
  expect(world.reasonsOf('removed')).toEqual([expect.stringContaining('runtimeClassName')]);
});

test.each([
  [
    'fits no node',
    {},
    { ...NO_NODE, startTimeoutMs: 10_000 },
    'CREATE_FAILED',
    /Unschedulable.*node affinity\/selector/,
  ],
  ['has no storage', {}, { storageClassName: 'no-such', startTimeoutMs: 10_000 }, 'CREATE_FAILED', /unbound.*Claims/],
  [
    "can't be pulled",
    { image: 'localhost/sandkeeper-absent:1' },
    {},
    'IMAGE_UNAVAILABLE',
    /ImagePull.*sandkeeper-absent/,
  ],
  [
    'may not be pulled',
    { image: 'localhost/sandkeeper-absent:1', pull: 'never' },
    {},
    'IMAGE_UNAVAILABLE',
    /NeverPull/,
  ],
  ['is refused', {}, { runtimeClassName: 'no-such' }, 'CREATE_FAILED', /RuntimeClass "no-such" not found/],
  [
    'is refused through kubectl',
    {},
    { runtimeClassName: 'no-such', binary: cluster.binary },
    'CREATE_FAILED',
    /"no-such" not found/,
  ],
])("a pod that %s fails with the cluster's reason and leaves nothing", async (_, sandbox, backend, code, reason) => {
  const world = new ClusterWorld();
  const supervisor = world.supervisor({ sandbox: { ...sandbox, env: { NAME: 'value' }, network: false }, backend });
  const failure = await failureOf(supervisor.sandbox('key').exec('true'));
  expect([failure.code, failure.message]).toEqual([code, expect.stringMatching(reason)]);
  expect(world.objects('pods')).toEqual([]);
  await supervisor.close();
  await expect.poll(() => world.left(), SLOWLY).toEqual([]);
});

// The registry has to be on the node's loopback.
if (cluster.private) {
  test('a pull shows as progress, has its own timeout, and does not hold up the removal of its pod', async () => {
    const mute = "require('net').createServer(() => {}).listen(5999, '127.0.0.1', () => console.log('up'))";
    const registry = spawn(cluster.enter, [process.execPath, '--eval', mute]);
    onTestFinished(() => registry.kill());
    await once(registry.stdout, 'data');
    const world = new ClusterWorld();
    const box = world.box(
      { image: 'localhost:5999/slow:1', pullTimeoutMs: 1, workspace: 'memory' },
      { startTimeoutMs: Infinity },
    );
    const { code, message } = await failureOf(box.exec('true'));
    expect([code, message]).toEqual(['IMAGE_UNAVAILABLE', expect.stringContaining('pullTimeoutMs')]);
    expect(world.reasonsOf('pull')).toEqual(['Pulling image "localhost:5999/slow:1"']);
    expect(world.objects('pods')).toEqual([]);
  });
}

test('a listing that takes several pages is whole', async () => {
  const world = new ClusterWorld();
  const items = Array.from({ length: 510 }, (_, index) => {
    const id = String(index).padStart(32, '0');
    const labels = { format: '1', role: 'record', scope: world.scope, id };
    const metadata = {
      name: `${world.profile}-${index}`,
      labels: Object.fromEntries(Object.entries(labels).map(([name, value]) => [`sandkeeper.${name}`, value])),
    };
    return { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata };
  });
  asAdmin(
    cluster,
    ['create', '--validate=false', '--filename=-'],
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  );
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${cluster.namespace}/leases`;
  onTestFinished(() => admin('delete', `--raw=${leases}?labelSelector=sandkeeper.scope=${world.scope}`));
  const { actions } = await world.supervisor().reap({ dryRun: true });
  expect(new Set(actions.map(({ key }) => key)).size).toBe(510);
});

test('a stop does not wait for a pod that is pending, and a failed create keeps the data that was there', async () => {
  const world = new ClusterWorld();
  const earlier = world.box();
  await earlier.exec('touch file');
  await earlier.stop();
  const box = world.box({}, { ...NO_NODE, startTimeoutMs: Infinity });
  const command = box.exec('true');
  await expect.poll(() => world.objects('pods').length, SLOWLY).toBe(1);
  expect(await box.stop()).toMatchObject({ data: 'kept' });
  expect([(await command).outcome, world.objects('pods')]).toEqual(['interrupted', []]);
  expect((await earlier.exec('ls')).stdout).toBe('file\n');
});

test.each(ROUTES)('the removal of a pod that has ended does not watch for an end that is past (%s)', async (route) => {
  const world = new ClusterWorld(route);
  const box = world.supervisor({ retention: { sleepMs: 0 } }).sandbox('key');
  await box.exec('true');
  await box.release();
  await expect.poll(() => world.objects('pods')[0].status.phase, SLOWLY).toBe('Succeeded');
  const withoutWatches = await world.faulty({
    shell: 'case "$*" in *watch=1*) exec sleep 600; esac',
    intercept: ({ url }, { pass }) => url.includes('watch=1') || pass(),
  });
  expect(await world.box({}, withoutWatches).stop()).toMatchObject({ container: 'removed' });
  expect(world.objects('pods')).toEqual([]);
});

test('a record of a newer format is left untouched and reported', async () => {
  const world = new ClusterWorld();
  const box = world.box({ workspace: 'memory' });
  await box.exec('true');
  await box.release();
  const setFormat = (format) =>
    admin(
      'label',
      'leases',
      `--selector=sandkeeper.scope=${world.scope},sandkeeper.role=record`,
      '--overwrite',
      `sandkeeper.format=${format}`,
    );
  setFormat(2);
  const report = await world.supervisor({ retention: { removeMs: 0 } }).reap();
  expect(report).toEqual({
    actions: [],
    errors: [{ key: expect.any(String), reason: expect.stringContaining('newer') }],
  });
  await expect(box.stop()).rejects.toMatchObject({ code: 'SPEC_CONFLICT' });
  expect(world.objects('pods')).toHaveLength(1);
  setFormat(1);
});

test('once the format is raised, an older pod is attached and its data can be reset', async () => {
  const world = new ClusterWorld();
  await world.box().exec('echo older >/tmp/marker');
  const next = await import(nextVersion(world));
  const { backend, ...options } = world.options({ retention: { trashMs: 0 } });
  const supervisor = next.createSupervisor({ ...options, backend: next.kubernetes(backend) });
  onTestFinished(() => supervisor.close());
  expect(await supervisor.sandbox('key').exec('cat /tmp/marker')).toMatchObject({ stdout: 'older\n' });
  expect(await supervisor.sandbox('key').reset()).toMatchObject({ container: 'removed', data: 'trashed' });
  expect(await supervisor.emptyTrash('key')).toMatchObject({ actions: [{ action: 'delete-trash' }], errors: [] });
  // Its record is of the newer format, which the last sweep leaves.
  await supervisor.sandbox('key').destroy();
});

test('the KUBECONFIG of the first use is kept', async () => {
  const world = new ClusterWorld();
  withHostVariables({ KUBECONFIG: cluster.kubeconfig });
  const supervisor = world.supervisor({ backend: { kubeconfig: undefined } });
  expect(await supervisor.list()).toEqual([]);
  process.env.KUBECONFIG = join(world.dir, 'none');
  expect(await supervisor.list()).toEqual([]);
});

test.each(ROUTES)('the context that is current at first use is kept, with its namespace (%s)', async (route) => {
  const world = new ClusterWorld(route);
  const kubeconfig = join(world.dir, 'kubeconfig');
  const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  writeFileSync(kubeconfig, JSON.stringify(config));
  const supervisor = world.supervisor({ backend: { kubeconfig, context: undefined, namespace: undefined } });
  expect(await supervisor.list()).toEqual([]);
  writeFileSync(kubeconfig, JSON.stringify({ ...config, 'current-context': 'gone' }));
  expect(await supervisor.list()).toEqual([]);
  const late = world.supervisor({ backend: { kubeconfig, context: undefined } });
  await expect(late.list()).rejects.toMatchObject({
    code: 'ENGINE_UNAVAILABLE',
    message: expect.stringContaining('gone'),
  });
});

test('what a pod has no way to do, and bad options, are refused by name', async () => {
  const refusal = (pattern, code = 'INVALID_OPTION') =>
    expect.objectContaining({ code, message: expect.stringMatching(pattern) });
  const world = new ClusterWorld();
  expect(() => kubernetes({ extraArgs: ['--privileged'] })).toThrow(refusal(/extraArgs/));
  expect(() => kubernetes({ namespace: '../other' })).toThrow(refusal(/namespace/));
  expect(() => kubernetes({ leaseMs: 10 })).toThrow(refusal(/leaseMs/));
  expect(() => world.box({ mounts: ['/tmp:/host'] })).toThrow(refusal(/mounts/, 'UNSUPPORTED'));
  const missing = world.box({}, { binary: join(world.dir, 'no-kubectl') });
  await expect(missing.exec('true')).rejects.toMatchObject({ code: 'ENGINE_NOT_FOUND' });
});

test("with a user other than root a pod passes the restricted level, and it has the operator's annotations", async () => {
  const world = new ClusterWorld();
  const box = world.box({ user: '1000:1000' }, { annotations: { 'example.com/owner': 'blue team' } });
  expect((await box.exec('touch file ~/file /tmp/file && id -u')).stdout).toBe('1000\n');
  const [{ metadata, spec }] = world.objects('pods');
  expect(metadata.annotations['example.com/owner']).toBe('blue team');

  const name = world.profile;
  provide({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  });
  const strict = { ...cluster, namespace: name };
  asAdmin(strict, ['wait', '--for=create', 'serviceaccount/default', '--timeout=120s']);
  const admit = (spec) =>
    asAdmin(
      strict,
      ['create', '--dry-run=server', '--validate=false', '--filename=-'],
      JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec }),
    );
  expect(admit(spec)).toMatch('created');
  expect(() => admit({ ...spec, securityContext: {} })).toThrow('restricted');
});

test('a pod that is killed whole for memory loses its command, and a warning names memoryMb', async () => {
  const world = new ClusterWorld();
  const box = world.box({ memoryMb: 64 });
  // What cgroup v2 does by itself: the keeper goes with the process that was too large.
  const hog =
    'echo 1000 >/proc/$(cat /dev/.sandkeeper/keeper)/oom_score_adj; tail /dev/zero; kill -9 $(cat /dev/.sandkeeper/keeper); sleep 600';
  expect((await box.exec(hog)).outcome).toBe('lost');
  await expect.poll(() => world.objects('pods')[0].status.phase, SLOWLY).toBe('Failed');
  expect((await box.exec('true')).recreated).toBe(true);
  expect(world.reasonsOf('warning')).toContainEqual(expect.stringMatching(/whole sandbox was killed.*memoryMb/));
});

test("a caller that lacks a key's storage settings may use its claim, but makes it no other", async () => {
  const world = new ClusterWorld();
  const host = world.box({}, { storageMb: 100 });
  await host.exec('echo kept >file');
  await host.stop();
  const operator = world.supervisor({ startFrom: 'record' }).sandbox('key');
  expect(await operator.exec('cat file')).toMatchObject({ stdout: 'kept\n' });
  await operator.reset();
  expect(await failureOf(operator.exec('true'))).toMatchObject({ code: 'INVALID_OPTION', message: /storageMb/ });
  expect(world.objects('pvc', 'sandkeeper.role=data')).toEqual([]);
});
