import type { CreateRequest } from '../../../contract/backend.js';
import { awaitWallsProgram } from '../../../link/reach/programs.js';
import { LABEL } from '../../../policy/identity.js';
import { RUN_DIRECTORY } from '../../../policy/layout.js';
import { literal, type PodDraft, WALLS_CONTAINER } from '../manifests.js';

export type Way = 'policy' | 'fence';

/** Longer than a host that is alive takes. */
export const PATIENCE_SECONDS = 180;
export const CREATION_VARIABLE = '_SANDKEEPER_CREATION';

const UNPRIVILEGED = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

/** Only root gets the capabilities that it is given. */
export const FENCING = {
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'], add: ['NET_ADMIN'] },
  runAsUser: 0,
  runAsNonRoot: false,
};

/** The init container has the image as it came, and a volume of its own for the agent: nothing that a sandbox can change. */
export function withWalls(manifest: PodDraft, request: CreateRequest, way: Way): PodDraft {
  const { spec } = manifest;
  const [{ image, imagePullPolicy, resources }] = spec.containers;
  const init = {
    name: WALLS_CONTAINER,
    ...{ image, imagePullPolicy, resources },
    command: ['/bin/sh', '-c', literal(awaitWallsProgram(PATIENCE_SECONDS))],
    env: [{ name: CREATION_VARIABLE, value: request.labels[LABEL.creation] }],
    volumeMounts: [{ name: WALLS_CONTAINER, mountPath: RUN_DIRECTORY }],
    securityContext: way === 'fence' ? FENCING : UNPRIVILEGED,
    terminationMessagePolicy: 'FallbackToLogsOnError',
  };
  // The agent serves names on port 53, and without a fence it listens on each port that is allowed.
  const sysctls = request.isProxied ? [{ name: 'net.ipv4.ip_unprivileged_port_start', value: '0' }] : undefined;
  return {
    ...manifest,
    spec: {
      ...spec,
      initContainers: [init, ...(spec.initContainers ?? [])],
      volumes: [...spec.volumes, { name: WALLS_CONTAINER, emptyDir: {} }],
      securityContext: { ...spec.securityContext, sysctls },
      // A fence leaves the pod's name servers open, and a query can carry data out.
      ...(!request.spec.network && { dnsPolicy: 'None', dnsConfig: { nameservers: ['127.0.0.1'] } }),
    },
  };
}
