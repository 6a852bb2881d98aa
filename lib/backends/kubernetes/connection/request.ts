import { SandboxError } from '../../../contract/errors.js';

const MAX_COMPLAINT_LENGTH = 1500;

/** One call to the API server, by either route. */
export type ApiRequest = {
  /** From the API's root, with its query. */
  path: string;
  body?: object;
  /** Gets the answer as it comes: for a watch. */
  onOutput?: (text: string) => void;
} & (
  | { method: 'GET' | 'POST' | 'PUT' | 'DELETE' }
  | { method: 'PATCH'; resource: string; name: string; subresource?: string | undefined }
);

export interface CallOptions {
  /** Does not wait its turn: for a heartbeat, and for a watch, which would keep the turn. */
  isUrgent?: boolean;
  /** Runs just before the request is sent, and throws if it must not be made any more. */
  beforeStart?: () => void;
}

/** Someone else's words, fit for a message. */
export const shortened = (text: string): string => text.trim().slice(0, MAX_COMPLAINT_LENGTH).replace(/\.$/, '');

/** A call that failed, for a reason other than silence. */
export class ClusterFailure extends SandboxError {
  readonly complaint: string;

  constructor(complaint: string) {
    const fix = / cannot \w+ resource /.test(complaint)
      ? "Bind the Role in sandkeeper's fixtures/kubernetes-role.yaml to this account."
      : 'Check that the API server is up, and the kubeconfig, the context and the namespace.';
    super('ENGINE_UNAVAILABLE', `A call to the cluster failed: ${complaint}. ${fix}`);
    this.complaint = complaint;
  }
}

/** Nothing was sent. */
export class NoConnection extends ClusterFailure {}

/** The API server answered, and said no. */
export class Refusal extends ClusterFailure {
  /** Kubernetes' own word for it: `AlreadyExists`, `Conflict`, `Forbidden`, `Invalid`, `NotFound` and so on. */
  readonly statusReason: string;

  constructor(reason: string, complaint: string) {
    super(complaint);
    this.statusReason = reason;
  }
}

export class Silence extends SandboxError {
  constructor() {
    super('ENGINE_UNAVAILABLE', 'The Kubernetes API server is not answering. Check its load, and the network to it.');
  }
}

export function failureOf(reason: string | undefined, complaint: string): ClusterFailure {
  if (reason) return new Refusal(reason, complaint);
  // An admission webhook may refuse without giving a reason.
  return /denied the request/.test(complaint) ? new Refusal('Forbidden', complaint) : new ClusterFailure(complaint);
}

export function isRefusal(error: unknown, ...reasons: string[]): error is Refusal {
  return error instanceof Refusal && reasons.includes(error.statusReason);
}

/** Only a 404 that names the object counts: a proxy in front of an API server that is down sends them too. */
export function isAbsence(error: unknown, name: string): boolean {
  return isRefusal(error, 'NotFound') && error.complaint.includes(`"${name}" not found`);
}
