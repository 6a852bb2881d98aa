import type { CreateRequest } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import { formatDuration } from '../../util/durations.js';
import { redact } from '../../util/redact.js';
import type { Cluster } from './cluster.js';
import { isRefusal } from './connection/request.js';
import { WALLS_CONTAINER } from './manifests.js';
import type { Explained, Objects, Pod } from './objects.js';
import { containerStateOf, stateOf } from './pods.js';

const IMAGE_FAULT = /^(ErrImage|ImagePullBackOff|InvalidImageName|ImageInspectError|RegistryUnavailable|Signature)/;
const CONTAINER_FAULT = /^(CreateContainer|RunContainer)/;

/** The cluster's words, fit for a message. */
export function quoted({ reason, message }: Explained, request: CreateRequest): string {
  const said = redact([reason, message].filter(Boolean).join(': '), Object.values(request.env));
  return said.slice(0, 1500).trim().replace(/\.$/, '');
}

/** Which of a pod's containers is waited for. */
type Goal = 'walls' | 'sandbox';

const hasReached = (pod: Pod, goal: Goal): boolean =>
  goal === 'walls'
    ? (pod.status?.initContainerStatuses ?? []).some(({ name, state }) => name === WALLS_CONTAINER && state?.running)
    : stateOf(pod) === 'running';

/** Follows one pod's states. The kubelet limits its own rate of pulls, and tries again by itself. */
class Progress {
  isThrottled = false;
  readonly #goal: Goal;

  constructor(goal: Goal) {
    this.#goal = goal;
  }

  readonly isSettled = (pod: Pod): boolean => {
    const { reason = '', message = '' } = containerStateOf(pod).waiting ?? {};
    // An older kubelet's back-off does not say what it follows.
    if (message.includes('pull QPS exceeded')) this.isThrottled = true;
    else if (reason !== 'ImagePullBackOff' || message.includes('ErrImage')) this.isThrottled = false;
    const hasFailed = CONTAINER_FAULT.test(reason) || (IMAGE_FAULT.test(reason) && !this.isThrottled);
    return stateOf(pod) !== 'created' || hasFailed || hasReached(pod, this.#goal);
  };
}

/** Undefined if the pod came up. One whose keeper gave up waiting for us did, and the supervisor tries again. */
function faultOf(pod: Pod, request: CreateRequest, goal: Goal): SandboxError | undefined {
  const { waiting, terminated } = containerStateOf(pod);
  if (hasReached(pod, goal) || terminated?.exitCode === 0) return undefined;
  if (waiting && IMAGE_FAULT.test(waiting.reason ?? '')) {
    return new SandboxError(
      'IMAGE_UNAVAILABLE',
      `The cluster could not get the image ${request.spec.image}: ${quoted(waiting, request)}. Check its name, pull and imagePullSecrets.`,
    );
  }
  const cause = pod.status?.reason ? pod.status : (terminated ?? waiting ?? {});
  return new SandboxError(
    'CREATE_FAILED',
    `The sandbox's pod could not start: ${quoted(cause, request)}. Check the image and the limits. The image needs a POSIX shell at /bin/sh.`,
  );
}

async function eventsOf({ api }: Cluster, pod: Pod, signal: AbortSignal): Promise<Objects['events'][]> {
  try {
    const events = await api.list('events', { fieldSelector: `involvedObject.uid=${pod.metadata.uid}` }, signal);
    return events.sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  } catch (error) {
    if (isRefusal(error, 'Forbidden')) return [];
    throw error;
  }
}

function tooSlow(pod: Pod, events: readonly Objects['events'][], request: CreateRequest, ms: number): SandboxError {
  const unscheduled = pod.status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status !== 'True');
  const cause = unscheduled ?? events.findLast(({ type }) => type === 'Warning') ?? containerStateOf(pod).waiting;
  return new SandboxError(
    'CREATE_FAILED',
    `The sandbox's pod did not start in ${formatDuration(ms)}: ${quoted(cause ?? { reason: 'Pending' }, request)}. Check nodeSelector, storageClassName and the cluster's room, or raise startTimeoutMs.`,
  );
}

/** Follows a new pod until it runs. Otherwise throws the cluster's reason. */
export async function awaitStart(
  cluster: Cluster,
  created: Pod,
  request: CreateRequest,
  signal: AbortSignal,
  goal: Goal = 'sandbox',
): Promise<Pod> {
  const { startTimeoutMs } = cluster.settings;
  const { image, pullTimeoutMs } = request.spec;
  const reported = new Set<string>();
  const progress = new Progress(goal);
  const spentMs = { starting: 0, pulling: 0 };
  for (let pod = created; ; ) {
    const since = performance.now();
    const next = await cluster.api.watch('pods', pod, progress.isSettled, signal);
    if (!next || stateOf(next) === 'removing')
      throw new SandboxError('CREATE_FAILED', "The sandbox's pod was deleted while it was starting. Try again.");
    pod = next;
    if (progress.isSettled(pod)) {
      const fault = faultOf(pod, request, goal);
      if (fault) throw fault;
      return pod;
    }

    // Only its events tell a pod that is pulling from one that is stuck.
    const events = await eventsOf(cluster, pod, signal);
    const pulls = events.filter(({ reason }) => reason === 'Pulling' || reason === 'Pulled');
    for (const { metadata, message = '' } of pulls) {
      if (!reported.has(metadata.uid)) request.onPullProgress(message);
      reported.add(metadata.uid);
    }
    spentMs[progress.isThrottled || pulls.at(-1)?.reason === 'Pulling' ? 'pulling' : 'starting'] +=
      performance.now() - since;
    if (spentMs.starting >= startTimeoutMs) throw tooSlow(pod, events, request, startTimeoutMs);
    if (spentMs.pulling >= pullTimeoutMs) {
      throw new SandboxError(
        'IMAGE_UNAVAILABLE',
        `The cluster did not pull ${image} in ${formatDuration(pullTimeoutMs)}. Check the registry, or raise pullTimeoutMs.`,
      );
    }
  }
}
