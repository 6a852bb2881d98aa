import { expect, test } from 'vitest';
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
