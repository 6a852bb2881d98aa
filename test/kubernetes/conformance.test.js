import { inject, test } from 'vitest';
import { conformanceTests } from '../../dist/conformance/index.js';
import { kubernetes } from '../../dist/index.js';

const { binary, kubeconfig, context, namespace, images } = inject('cluster');
const backend = () => kubernetes({ binary, kubeconfig, context, namespace });

// Each has a profile of its own, and spends most of its time waiting for the kubelet.
for (const { name, run } of conformanceTests({ backend, sandbox: { image: images.bash } })) {
  test.concurrent(name, ({ expect }) => expect(run()).resolves.toBeUndefined());
}
