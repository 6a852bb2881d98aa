import { expect, test } from 'vitest';
import { docker, kubernetes, podman } from '../../dist/index.js';
import { hashSettings } from '../../dist/policy/fingerprint.js';

const inUse = ({ settings, dataSettings }) => Object.keys(hashSettings('salt', { ...settings, ...dataSettings }));

const OF_ENGINES = { extraArgs: ['--runtime=runsc'], snapCompat: true, pathMap: { '/ours': '/theirs' } };
const OF_CLUSTERS = {
  ...{ runtimeClassName: 'gvisor', nodeSelector: { pool: 'a' }, annotations: { a: 'b' }, tolerations: [{ key: 'a' }] },
  ...{ storageClassName: 'encrypted', storageMb: 100, clusterRanges: ['203.0.113.0/24'] },
};

test.each([
  ['docker', docker, OF_ENGINES],
  ['podman', podman, OF_ENGINES],
  ['kubernetes', kubernetes, OF_CLUSTERS],
])('each option of %s() that makes a sandbox stricter or laxer is told from a plain backend', (_, backend, options) => {
  expect(inUse(backend())).toEqual([]);
  for (const [name, value] of Object.entries(options)) expect(inUse(backend({ [name]: value }))).toEqual([name]);
});
