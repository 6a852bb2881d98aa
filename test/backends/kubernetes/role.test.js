import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { kubernetes } from '../../../dist/index.js';
import { auditedRequests, ROLE_FILE } from '../../../fixtures/engines/cluster.js';
import { ClusterWorld, cluster, NO_RETENTION, ROUTES } from './cluster-world.js';

const granted = parse(readFileSync(ROLE_FILE, 'utf8')).rules.flatMap(({ resources, verbs }) =>
  resources.flatMap((resource) => verbs.map((verb) => `${verb} ${resource}`)),
);

test.each(ROUTES)(
  'the doctor passes an account that has the Role; without it, it and each call name what is missing (%s)',
  async (route) => {
    const world = new ClusterWorld(route);
    const permissions = async (backend) => {
      const lines = await kubernetes(world.options({ backend }).backend).diagnose(new AbortController().signal);
      return lines.find(({ check }) => check === 'permissions');
    };
    expect(await permissions()).toMatchObject({ status: 'ok' });

    const elsewhere = { namespace: `${cluster.namespace}-other` };
    const { status, detail } = await permissions(elsewhere);
    expect(status).toBe('failed');
    expect(detail.replace('this account may not ', '').split(', ').sort()).toEqual(granted.toSorted());
    await expect(world.supervisor({ backend: elsewhere }).list()).rejects.toThrow(/cannot list.*kubernetes-role\.yaml/);
  },
);

// Only our own cluster has an audit log that we can read.
if (cluster.private) {
  test('the Role grants nothing that is not used', async () => {
    const world = new ClusterWorld();
    const before = auditedRequests(cluster).length;
    const spdy = world.wrappedBinary('export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=false');
    const box = world.box({ env: { NAME: 'value' }, network: false });
    await box.exec('touch file');
    await box.reset();
    // kubectl gets a claim before it patches it.
    await world.box({}, { binary: spdy }).restore();
    const host = world.host({ sandbox: { lifetime: 'session' }, backend: { binary: spdy } });
    await host.box('exec', 'true');
    const resizing = kubernetes(world.options({ backend: { binary: spdy } }).backend);
    const { signal } = new AbortController();
    const [pod] = await resizing.list({ 'sandkeeper.scope': world.scope, 'sandkeeper.lifetime': 'session' }, signal);
    await resizing.resize(pod, { cpus: 1 }, signal);
    await world.supervisor().list();
    host.child.kill('SIGTERM');
    await host.ended;
    await expect(world.box({}, { nodeSelector: { no: 'node' }, startTimeoutMs: 1 }).exec('true')).rejects.toThrow();
    await world.supervisor({ retention: NO_RETENTION }).reap();

    const used = new Set(auditedRequests(cluster).slice(before));
    expect(granted.filter((request) => !used.has(request))).toEqual([]);
  });
}
