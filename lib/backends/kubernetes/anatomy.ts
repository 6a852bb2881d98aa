import type { Container, ContainerAnatomy, OwnFolder } from '../../contract/backend.js';
import { RUN_DIRECTORY, TEMPORARY_FOLDERS } from '../../policy/layout.js';
import type { Cluster } from './cluster.js';
import { sandboxOf, statusOf } from './pods.js';
import { workdirsOf } from './workdir/notes.js';

const SCRATCH = [...TEMPORARY_FOLDERS, RUN_DIRECTORY, '/dev/shm'];

export async function anatomyOf(
  cluster: Cluster,
  { name, id }: Container,
  signal: AbortSignal,
): Promise<ContainerAnatomy> {
  const pod = await cluster.api.get('pods', name, signal);
  const status = pod?.metadata.uid === id ? statusOf(pod) : undefined;
  const startedAt = Date.parse(status?.state?.running?.startedAt ?? '');
  if (!pod || !status?.imageID || Number.isNaN(startedAt)) throw new Error('its pod is not running');
  const folders = (sandboxOf(pod)?.volumeMounts ?? []).flatMap(({ name: volume, mountPath: target }): OwnFolder[] => {
    if (volume === 'data') return [{ kind: 'disk', target }];
    return volume.startsWith('memory-') && !SCRATCH.includes(target) ? [{ kind: 'memory', target }] : [];
  });
  const claim = pod.spec.volumes?.find((volume) => volume.name === 'data')?.persistentVolumeClaim?.claimName;
  const workdirs = claim ? await workdirsOf(cluster, claim, signal) : [];
  const hidesFiles = workdirs.some((workdir) => !folders.some(({ target }) => target === workdir));
  return { imageId: status.imageID, createdAt: startedAt, folders, mounted: [], hidesFiles };
}
