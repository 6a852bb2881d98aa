import type { Container } from '../../contract/backend.js';
import type { SpareId } from '../../contract/store.js';
import { Unreachable } from '../../link/not-begun.js';
import { spareLabels, spareName } from '../../policy/spares.js';
import { whenAdmitted } from '../../util/queue.js';
import { connect } from '../connect/connect.js';
import { createRequest } from '../connect/create-request.js';
import { missingImage, noShell } from '../connect/errors.js';
import { checkHost } from '../settings/host-check.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import type { Context } from '../shared/context.js';
import type { Link } from '../shared/link.js';
import type { Spare } from '../shared/shelf.js';

/** The key in the events of a pull that no key waits for. */
const NO_KEY = '';

/**
 * Creates a spare and readies it for its first command. `closing` ends the waits, but no create that has begun.
 * If this fails after `onCreated`, the container is the caller's to remove.
 */
export async function makeSpare(
  context: Context,
  config: SandboxConfig,
  id: SpareId,
  closing: AbortSignal,
  onCreated: (container: Container) => void,
): Promise<Spare> {
  const { store, settings, signal, creators, pulls } = context;
  const { spec } = config;
  const { scope } = store.identity();
  let container: Container | undefined;
  let link: Link | undefined;
  try {
    // The key that takes it is given the warnings.
    const hostCheck = await checkHost(context, config, () => {});
    const data = await store.spares?.prepare(id, spec.workspace, signal);
    const request = createRequest(context, config, hostCheck, {
      name: spareName(scope, id.creation),
      labels: spareLabels(scope, settings.profile, id.maker),
      data,
      ...{ creation: id.creation, waitsLong: true, unwanted: closing, onPullProgress() {} },
    });
    const create = (): Promise<Container | 'conflict' | 'no-image'> =>
      whenAdmitted(creators, closing, () => context.containers.create(request, signal));
    let made = spec.pull === 'always' || spec.build ? 'no-image' : await create();
    if (made === 'no-image' && (spec.pull !== 'never' || spec.build))
      made = await pulls.wait(NO_KEY, spec, closing).then(create);
    if (typeof made === 'string') throw missingImage(spec.image);
    container = made;
    onCreated(container);
    link = await connect(context, undefined, container, spec, signal);
    await link.prepare({ spec, container, mounts: hostCheck.mounts, isNew: true, isSpare: true }, signal);
    return { ...id, container, link };
  } catch (error) {
    link?.destroy();
    if (!container) await store.spares?.dropData(id, signal).catch(() => {});
    throw error instanceof Unreachable ? noShell(error, config) : error;
  }
}
