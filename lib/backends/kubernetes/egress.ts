import { readFile } from 'node:fs/promises';
import type { CreateRequest } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Spec } from '../../contract/spec.js';
import { CERTIFICATE_TARGET, HOST_ALIAS, PODMAN_ALIAS, withEgress } from '../../policy/egress.js';
import { parseOpening } from '../../policy/public-network.js';
import type { PodDraft } from './manifests.js';

const ANNOTATION = 'sandkeeper.certificate';
const VOLUME = 'certificate';

const isThisMachine = (host: string | undefined): boolean => host === HOST_ALIAS || host === PODMAN_ALIAS;

/** A pod has no name for the machine that we run on. Only one with no network gets there, through our own proxy. */
export function checkHostAlias({ network, egress, allowPrivate }: Spec): string[] {
  if (!network) return [];
  const { HTTPS_PROXY, HTTP_PROXY } = egress ? withEgress(egress, {}) : {};
  if ([HTTPS_PROXY, HTTP_PROXY].some((url) => url && isThisMachine(new URL(url).hostname))) {
    throw new SandboxError(
      'UNSUPPORTED',
      "A pod can't reach an egress proxy on this machine's loopback. Set egress.enforce to true, or give the proxy's address in the cluster.",
    );
  }
  return allowPrivate
    .filter((entry) => network === 'public' && isThisMachine(parseOpening(entry)?.host))
    .map((entry) => `${entry} in allowPrivate means nothing in a pod. Give the service's own address.`);
}

/** The certificate is no secret, so it travels in an annotation, which the kubelet makes a file of. */
export async function withCertificate(manifest: PodDraft, { mounts }: CreateRequest): Promise<PodDraft> {
  const source = mounts.find(({ target }) => target === CERTIFICATE_TARGET)?.source;
  if (!source) return manifest;
  const { metadata, spec } = manifest;
  const [container] = spec.containers;
  const items = [{ path: VOLUME, fieldRef: { fieldPath: `metadata.annotations['${ANNOTATION}']` } }];
  const mount = { name: VOLUME, mountPath: CERTIFICATE_TARGET, subPath: VOLUME, readOnly: true };
  return {
    metadata: { ...metadata, annotations: { ...metadata.annotations, [ANNOTATION]: await readFile(source, 'utf8') } },
    spec: {
      ...spec,
      containers: [{ ...container, volumeMounts: [...container.volumeMounts, mount] }],
      volumes: [...spec.volumes, { name: VOLUME, downwardAPI: { items } }],
    },
  };
}
