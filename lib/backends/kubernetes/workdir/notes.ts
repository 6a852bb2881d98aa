// Nothing but a pod can look inside a claim, so the claim names each folder that it has been given for a WORKDIR.
import { workdirFolder } from '../../../policy/workdir.js';
import type { Cluster } from '../cluster.js';

const CLAIMS = 'persistentvolumeclaims';
const PREFIX = 'sandkeeper.folder.';

export async function noteWorkdir(
  { api }: Cluster,
  claim: string,
  workdir: string,
  signal: AbortSignal,
): Promise<void> {
  const annotations = { [PREFIX + workdirFolder(workdir, [])?.folder]: workdir };
  await api.patch(CLAIMS, claim, { metadata: { annotations } }, signal);
}

export async function workdirsOf({ api }: Cluster, claim: string, signal: AbortSignal): Promise<string[]> {
  const { annotations = {} } = (await api.get(CLAIMS, claim, signal))?.metadata ?? {};
  return Object.entries(annotations).flatMap(([name, workdir]) => (name.startsWith(PREFIX) ? [workdir] : []));
}
