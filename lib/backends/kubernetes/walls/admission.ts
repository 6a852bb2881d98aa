import type { Cluster } from '../cluster.js';
import { isRefusal } from '../connection/request.js';
import type { Draft } from '../objects.js';

/** Why the namespace would not admit this pod, if it would not. A name that is taken or a full quota is not the fence's doing. */
export async function refusalOfFence({ api }: Cluster, pod: Draft, signal: AbortSignal): Promise<string | undefined> {
  try {
    await api.create('pods', pod, signal, { query: { dryRun: 'All' } });
    return undefined;
  } catch (error) {
    if (isRefusal(error, 'AlreadyExists')) return undefined;
    if (!isRefusal(error, 'Forbidden', 'Invalid', 'BadRequest', 'NotFound')) throw error;
    return error.complaint.includes('exceeded quota') ? undefined : error.complaint;
  }
}
