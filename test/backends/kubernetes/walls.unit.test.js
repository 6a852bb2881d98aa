import { expect, onTestFinished, test, vi } from 'vitest';
import { raisePolicy } from '../../../dist/backends/kubernetes/walls/policy.js';
import { canonicalRange } from '../../../dist/backends/kubernetes/walls/policy-rules.js';
import { kubernetes } from '../../../dist/index.js';

test.each([
  ['34.118.229.1/20', '34.118.224.0/20'],
  ['10.1.2.3/32', '10.1.2.3/32'],
  ['10.1.2.3/0', '0.0.0.0/0'],
  ['::1/128', '::1/128'],
  ['8000::/1', '8000::/1'],
  ['2001:db8:1:2ff:5::7/56', '2001:db8:1:200::/56'],
  ['64:ff9b::10.1.2.3/104', '64:ff9b::a00:0/104'],
])('a policy gets %s as %s', (range, canonical) => {
  expect(canonicalRange(range)).toBe(canonical);
});

test.each(['10.0.0.1', '10.0.0.0/33', '0.0.0.0/0', 'nodes/8', 8])('clusterRanges refuses %s', (range) => {
  expect(() => kubernetes({ clusterRanges: [range] })).toThrow(/clusterRanges.*a range/);
});

test("the host's name in allowPrivate is said to open nothing", () => {
  const spec = { network: 'public', allowPrivate: ['host.docker.internal:80', '10.0.0.0/8'] };
  expect(kubernetes().checkSpec(spec)).toEqual([expect.stringMatching(/^host.docker.internal:80 .*means nothing/)]);
});

/** Raises a policy on a clock that runs by itself. `connects` is asked for each connection to the API server. */
async function raising(connects) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => vi.useRealTimers());
  const seen = { policies: [], isOnTrial: false, connections: 0 };
  const api = {
    create: async (_, { metadata }) => seen.policies.push(metadata.name.split('-').at(-1)),
    patch: async (_, __, { metadata }) => (seen.isOnTrial = metadata.labels['sandkeeper.on-trial'] !== null),
  };
  const connect = () => connects({ ...seen, connections: ++seen.connections });
  const site = {
    cluster: { api },
    pod: { metadata: { name: 'pod', uid: 'uid' } },
    request: { name: 'pod', labels: {}, spec: { network: false } },
    init: { reachesApi: async (length = 1) => Array.from({ length }, connect).includes(true) },
    signal: new AbortController().signal,
  };
  const outcome = raisePolicy(site, false).then(
    () => seen,
    ({ message }) => message,
  );
  await vi.runAllTimersAsync();
  return outcome;
}

test.each([
  ['open', ({ policies, isOnTrial }) => isOnTrial || !policies.includes('wall')],
  ['shut', ({ isOnTrial }) => isOnTrial],
])('a policy that is enforced is a wall, in a namespace that is %s by default', async (_, connects) => {
  const { policies, isOnTrial } = await raising(connects);
  expect([policies.toSorted(), isOnTrial]).toEqual([['trial', 'wall'], false]);
});

test.each([
  ['most of its API servers are down', ({ connections }) => connections % 5 === 1],
  ['its API server restarts during the check', ({ connections }) => connections < 5 || connections > 100],
])('a cluster that enforces no policy is not taken to when %s', async (_, connects) => {
  expect(await raising(connects)).toMatch(/still reached the API server/);
});
