// Against hosts that the test makes. A NetworkPolicy is enforced by the tests' own fixtures/engines/policy-enforcer.js.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { kubernetes } from '../../../dist/index.js';
import { asAdmin } from '../../../fixtures/engines/cluster.js';
import { printed } from '../../support/inside.js';
import { connectInternet, HOST, NAME_SERVER, PORT, PRIVATE, PUBLIC, reaching } from '../../support/internet.js';
import { listen, serversAuthority, useOwnInternet } from '../../support/network.js';
import { failureOf } from '../../support/world.js';
import { importRelease } from '../../upgrade/release.js';
import { admin, ClusterWorld, cluster } from './cluster-world.js';

const UNENFORCED = { annotations: { 'example.com/unenforced': '1' } };
const EVERYWHERE = [...PUBLIC, ...PRIVATE, ...HOST];
const SERVE = `nc -ll -p ${PORT} -e echo hello`;
const SLOWLY = { interval: 500 };
/** With no options about the network, which the world's would otherwise give. */
const PLAIN = { network: undefined, workspace: 'memory', pids: 0 };

const lines = (text) => text.split('\n').filter(Boolean);
const reached = async (box, ...args) => lines(await printed(box, reaching(...args)));
const podOf = (world, key) => world.objects('pods', `sandkeeper.key=${key}`)[0];
const create = (object, where = cluster) =>
  asAdmin(where, ['create', '--validate=false', '--filename=-'], JSON.stringify(object));

function setLevel(level) {
  const label = (value) =>
    admin('label', 'namespace', cluster.namespace, '--overwrite', `pod-security.kubernetes.io/enforce=${value}`);
  label(level);
  onTestFinished(() => label('baseline'));
}

/** New pods get addresses in both versions that look public. */
function usePublicPodRanges() {
  const path = join(cluster.dir, 'cni/00-public.conflist');
  const ranges = [[{ subnet: '198.18.0.0/24' }], [{ subnet: '2001:db8:1::/64' }]];
  const ipam = { type: 'host-local', ranges, routes: [{ dst: '0.0.0.0/0' }, { dst: '::/0' }] };
  const network = { name: 'public', cniVersion: '1.0.0', plugins: [{ type: 'ptp', ipam }] };
  beforeAll(() => writeFileSync(path, JSON.stringify(network)));
  afterAll(() => rmSync(path));
}

/** As in any cluster: a pod in kube-system, behind the service's address. It passes each query on to the tests' resolver. */
async function startClusterDns() {
  const system = { ...cluster, namespace: 'kube-system' };
  const command = ['sleep', String(1e6 + process.pid)];
  const containers = [{ name: 'dns', image: cluster.images.bash, command }];
  const spec = { containers, terminationGracePeriodSeconds: 0, automountServiceAccountToken: false };
  create({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'dns' }, spec }, system);
  asAdmin(system, ['wait', '--for=condition=Ready', 'pod/dns', '--timeout=150s']);
  const address = asAdmin(system, ['get', 'pod/dns', '--output=jsonpath={.status.podIP}']);
  const pid = execFileSync('pgrep', ['--exact', '--full', command.join(' ')], { encoding: 'utf8' }).trim();
  const program = `const near = dgram.createSocket('udp4').bind(53, () => console.log());
    near.on('message', (query, { port, address }) => {
      const far = dgram.createSocket('udp4').on('message', (reply) => far.close(() => near.send(reply, port, address)));
      far.send(query, 53, '${NAME_SERVER}');
    });
    process.stdin.resume().on('end', process.exit)`;
  const relay = spawn('nsenter', [`--target=${pid}`, '--net', process.execPath, '--eval', program]);
  await once(relay.stdout, 'data');
  execFileSync('nft', [`insert rule ip services services ip daddr 10.215.0.10 dnat to ${address}`]);
  return () => {
    relay.stdin.end();
    asAdmin(system, ['delete', 'pod/dns', '--wait=false']);
  };
}

/** It answers with the header that it was given. Port 80 is one that an ordinary user could not bind in the pod. */
async function startApi() {
  const server = createServer((request, response) => response.end(`key: ${request.headers['x-key']}`));
  await once(server.listen(80, '127.0.0.1'), 'listening');
  onTestFinished(() => new Promise((resolve) => server.close(resolve).closeAllConnections()));
  return { network: { credentials: [{ host: 'api.test:80', header: 'x-key', value: 'dummy-token' }] } };
}

async function expectRulesToHold(box) {
  const fetching = (name) => `busybox wget -q -O- http://${name}/`;
  expect(await printed(box, fetching('api.test'))).toBe('key: dummy-token');
  expect(await printed(box, `unset http_proxy; ${fetching('api.test')}`)).toBe('key: dummy-token');
  expect((await box.exec(fetching('other.test'))).refused).toMatchObject([{ host: 'other.test' }]);
  expect(await reached(box, EVERYWHERE)).toEqual([]);
  expect(await printed(box, 'grep -c "BEGIN CERT" "$SSL_CERT_FILE"; env')).not.toContain('dummy-token');
}

describe.runIf(cluster.private)('walls', () => {
  useOwnInternet();
  usePublicPodRanges();
  beforeAll(() => connectInternet(cluster.enter));
  beforeAll(startClusterDns);

  test.each([
    ['policy', 'baseline', {}],
    ['fence', 'privileged', UNENFORCED],
  ])('a %s gives each network what it promises, at the %s level', async (wall, level, backend) => {
    setLevel(level);
    const world = new ClusterWorld();
    const supervisor = world.supervisor({ sandbox: PLAIN, backend, retention: { sleepMs: 0 } });
    const allowPrivate = [`${PRIVATE[0]}:${PORT}`, '100.64.0.0/10', 'fd77::/64', '10.0.0.0/8'];
    const boxes = [
      supervisor.sandbox('plain'),
      supervisor.sandbox('open', { network: true }),
      supervisor.sandbox('shut', { network: false, workspace: 'disk', env: { NAME: 'value' } }),
      supervisor.sandbox('ruled', await startApi()),
      world
        .supervisor({ sandbox: PLAIN, backend: { ...backend, clusterRanges: [`${PUBLIC[1]}/64`] } })
        .sandbox('company', { allowPrivate, user: '1000:1000' }),
    ];
    const [plain, open, shut, ruled, company] = boxes;
    await Promise.all(boxes.map((box) => box.prewarm()));
    const neighbour = podOf(world, 'open').status.podIPs.map(({ ip }) => ip);
    expect(neighbour).toEqual([expect.stringMatching(/^198\.18\./), expect.stringMatching(/^2001:db8:1:/)]);
    const places = [...EVERYWHERE, ...neighbour, 'site.test'];
    await open.spawn(SERVE);
    await open.ports.wait(PORT);
    expect(await reached(open, places)).toEqual(places);
    expect(await reached(open, EVERYWHERE, 'udp')).toEqual(EVERYWHERE);

    expect(await reached(plain, [...places, NAME_SERVER])).toEqual([...PUBLIC, 'site.test']);
    expect(await reached(plain, EVERYWHERE, 'udp')).toEqual(PUBLIC);
    expect([await reached(shut, places), await reached(shut, EVERYWHERE, 'udp')]).toEqual([[], []]);
    expect((await shut.exec('nslookup site.test 10.215.0.10')).stdout).not.toContain(PUBLIC[0]);
    expect(await reached(company, EVERYWHERE)).toEqual([PUBLIC[0], ...PRIVATE.slice(0, 3)]);
    expect(await reached(company, PRIVATE, 'tcp', PORT + 1)).toEqual(PRIVATE.slice(1, 3));
    await expectRulesToHold(ruled);
    expect(world.reasonsOf('warning')).toEqual([]);

    await plain.spawn(SERVE);
    await plain.ports.wait(PORT);
    const { metadata, spec, status } = podOf(world, 'plain');
    const knock = `timeout 2 bash -c 'exec 3<>/dev/tcp/${status.podIP}/${PORT}'`;
    expect((await open.exec(knock)).exitCode).not.toBe(0);
    expect((await plain.exec('ip route add default dev lo table 9')).stderr).toMatch(/not permitted/);
    expect(metadata.labels['sandkeeper.wall']).toBe(wall);
    const [{ volumeMounts, securityContext, envFrom }] = podOf(world, 'shut').spec.initContainers;
    expect([volumeMounts.map(({ name }) => name), envFrom]).toEqual([['walls'], undefined]);
    expect(securityContext.capabilities.add).toEqual(wall === 'fence' ? ['NET_ADMIN'] : undefined);
    expect(spec.containers[0].volumeMounts.map(({ name }) => name)).not.toContain('walls');

    // Its job keeps it awake with no holder.
    await plain.release();
    const inside = admin('exec', metadata.name, '--container=sandbox', '--', 'bash', '-c', reaching(EVERYWHERE));
    expect(lines(inside)).toEqual(PUBLIC);
    await shut.release();
    await expect.poll(() => podOf(world, 'shut').status.phase, SLOWLY).toBe('Succeeded');
    expect(await shut.exec(reaching(EVERYWHERE))).toMatchObject({ stdout: '', recreated: true });
  });

  test('a policy serves a namespace that is restricted and denies all by default, and a spare made through kubectl', async () => {
    setLevel('restricted');
    const spec = { podSelector: {}, policyTypes: ['Ingress', 'Egress'] };
    create({ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'deny' }, spec });
    onTestFinished(() => admin('delete', 'networkpolicy', 'deny'));
    const world = new ClusterWorld();
    const sandbox = { ...PLAIN, user: '1000:1000' };
    const ruled = world.supervisor({ sandbox }).sandbox('ruled', await startApi());
    const pooled = world.supervisor({ sandbox, backend: { binary: cluster.binary }, pool: { size: 1 } });
    await pooled.warm();
    const plain = pooled.sandbox('key');
    const [places] = await Promise.all([reached(plain, [...EVERYWHERE, 'site.test']), expectRulesToHold(ruled)]);
    expect(places).toEqual([...PUBLIC, 'site.test']);
    expect(world.reasonsOf('created')).toContainEqual(expect.stringContaining('spare'));
    expect(world.reasonsOf('warning')).toEqual([]);

    const [{ spec: wall }] = world
      .objects('networkpolicies')
      .filter(({ metadata: { name } }) => name.startsWith(podOf(world, 'key').metadata.name) && name.endsWith('-wall'));
    const closed = wall.egress[0].to.flatMap(({ ipBlock }) => ipBlock.except);
    const ofMetadata = ['169.254.0.0/16', '100.64.0.0/10', '192.0.0.0/24', '168.63.129.16/32', '8000::/1'];
    expect(closed).toEqual(expect.arrayContaining([...ofMetadata, '10.213.0.1/32', '10.215.0.0/20']));
  });

  test('with neither way the refusal names both and leaves nothing, and a pod whose host dies first never starts', async () => {
    const [world, other] = [new ClusterWorld(), new ClusterWorld()];
    const supervisor = world.supervisor({ sandbox: { network: undefined, env: { A: 'b' } }, backend: UNENFORCED });
    const failures = Promise.all(
      [{}, { network: false }].map((options, at) => failureOf(supervisor.sandbox(`key-${at}`, options).exec('true'))),
    );
    const host = other.host({ sandbox: { ...PLAIN, network: false }, backend: { ...UNENFORCED, leaseMs: 3000 } });
    void host.box('exec', 'true').catch(() => {});
    await expect.poll(() => other.objects('networkpolicies'), { ...SLOWLY, timeout: 150_000 }).toHaveLength(1);
    host.child.kill('SIGKILL');

    const message = /still reached the API server.*PodSecurity.*NET_ADMIN.*enforces NetworkPolicy.*network to true/;
    for (const failure of await failures) expect(failure).toMatchObject({ code: 'UNSUPPORTED', message });
    expect(world.objects('pods')).toEqual([]);
    await supervisor.close();
    await expect.poll(() => world.left(), SLOWLY).toEqual([]);
    expect(podOf(other, 'key').status.phase).toBe('Pending');
    expect(await reached(other.box({ ...PLAIN, network: false }), PUBLIC)).toEqual([]);
  });

  test('the doctor says whether the namespace permits a fence', async () => {
    const backend = kubernetes(new ClusterWorld().options().backend);
    const line = async () =>
      (await backend.diagnose(new AbortController().signal)).find(({ check }) => check === 'walls');
    expect(await line()).toMatchObject({ status: 'warning', detail: /NetworkPolicy.*PodSecurity/ });
    setLevel('privileged');
    await expect.poll(line).toMatchObject({ status: 'ok' });
  });

  test('pods of 0.2.0, whose walls nobody checked, are replaced at their next use and keep their files', async () => {
    const world = new ClusterWorld();
    const released = await importRelease('0.2.0');
    const { backend, ...options } = world.options({ sandbox: { network: undefined } });
    const old = released.createSupervisor({ ...options, backend: released.kubernetes(backend) });
    onTestFinished(() => old.close());
    const keys = [['plain'], ['shut', { network: false }]];
    await Promise.all(keys.map((key) => old.sandbox(...key).exec('echo work >file')));
    expect(await reached(old.sandbox('plain'), [PRIVATE[0]])).toEqual([PRIVATE[0]]);
    await old.close();
    const before = world.objects('pods').map(({ metadata }) => metadata.uid);

    const today = world.supervisor({ sandbox: { network: undefined } });
    const said = await Promise.all(
      keys.map((key) => printed(today.sandbox(...key), `cat file; ${reaching(EVERYWHERE)}`)),
    );
    expect(said.map(lines)).toEqual([['work', ...PUBLIC], ['work']]);
    expect(world.objects('pods').filter(({ metadata }) => before.includes(metadata.uid))).toEqual([]);
  });

  test("enforced egress is a pod's only way out, and the pod has its certificate", async () => {
    const world = new ClusterWorld();
    const port = await listen(createServer(({ url }, response) => response.end(`proxied ${url}`)));
    const caCertPath = world.path('ca.crt');
    writeFileSync(caCertPath, serversAuthority.certificate);
    const egress = { proxyUrl: `http://127.0.0.1:${port}`, caCertPath, tokens: { API_KEY: 'stand-in' } };
    expect(() => world.box({ egress: { ...egress, enforce: false } })).toThrow(/loopback.*egress\.enforce/);
    const box = world.box({ ...PLAIN, egress, user: '1000:1000' });
    expect(await printed(box, 'cat "$SSL_CERT_FILE"')).toBe(serversAuthority.certificate.trim());
    expect(await printed(box, `busybox wget -q -O- http://${PUBLIC[0]}/`)).toBe(`proxied http://${PUBLIC[0]}/`);
    expect(await reached(box, EVERYWHERE)).toEqual([]);
  });
});
