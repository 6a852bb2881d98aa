import { describe, test } from 'vitest';
import { conformanceTests } from '../../../dist/conformance/index.js';
import { kubernetes } from '../../../dist/index.js';
import { shareOf } from '../../support/suites.js';
import { cluster } from './cluster-world.js';

const { binary, kubeconfig, context, namespace, images } = cluster;

// Each has a profile of its own, and spends most of its time waiting for the kubelet.
describe.concurrent.each([
  ['directly', {}, 1],
  ['through kubectl', { binary }, 3],
])('kubernetes, %s', (_, route, shares) => {
  const backend = () => kubernetes({ ...route, kubeconfig, context, namespace, reconnectMs: 5000 });
  for (const { name, run } of shareOf(
    conformanceTests({ backend, sandbox: { image: images.bash, network: true } }),
    0,
    shares,
  ))
    test(name, ({ expect }) => expect(run()).resolves.toBeUndefined());
});
