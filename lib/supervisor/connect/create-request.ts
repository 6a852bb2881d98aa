import { join } from 'node:path';
import type { CreateRequest } from '../../contract/backend.js';
import { keeperProgram } from '../../link/reach/programs.js';
import { invalid } from '../../options/schema.js';
import { encode, fingerprintLabels } from '../../policy/fingerprint.js';
import { LABEL } from '../../policy/identity.js';
import { watchOf } from '../../policy/lifecycle.js';
import { kindFor } from '../../policy/network-kind.js';
import type { RequestWithNotes } from '../../state/image-notes.js';
import type { HostCheck } from '../settings/host-check.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import type { Context } from '../shared/context.js';
import { signatureOf } from './connect.js';

/** What sets one container apart from others of the same settings. */
export interface Particulars extends Pick<CreateRequest, 'name' | 'labels' | 'data' | 'unwanted' | 'onPullProgress'> {
  creation: string;
  /** For its first holder. */
  waitsLong: boolean;
}

export function createRequest(
  { backend, settings, owner }: Context,
  { spec, env, variableHashes, network, openings }: SandboxConfig,
  { fingerprint, mounts, gitFault }: HostCheck,
  { creation, waitsLong, labels, ...particulars }: Particulars,
): RequestWithNotes {
  if (gitFault) throw invalid(gitFault);
  const isOwned = spec.lifetime !== 'persistent';
  const { isProxied } = network;
  const watch = watchOf(spec, waitsLong, backend.capabilities.reconnectMs);
  return {
    ...particulars,
    labels: {
      ...spec.labels,
      ...labels,
      ...(isOwned && { [LABEL.owner]: owner }),
      ...(particulars.data && { [LABEL.data]: particulars.data.token }),
      ...(particulars.data?.place && { [LABEL.place]: particulars.data.place }),
      [LABEL.lifetime]: spec.lifetime,
      [LABEL.creation]: creation,
      [LABEL.network]: kindFor({ spec, isProxied }),
      ...fingerprintLabels(fingerprint),
      ...(Object.keys(variableHashes).length > 0 && { [LABEL.variables]: encode(variableHashes) }),
    },
    spec: { ...spec, allowPrivate: openings },
    isProxied,
    env: { ...env, _SANDKEEPER_CONTAINER: signatureOf(creation) },
    mounts,
    imageNotes: join(settings.stateDir, 'images'),
    keeper: keeperProgram(watch),
    claimSeconds: watch.claim,
    removeOnExit: isOwned,
  };
}
