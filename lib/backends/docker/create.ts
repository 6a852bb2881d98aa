import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import type { Container, CreateRequest } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Finished } from '../../host/command.js';
import { LABEL } from '../../policy/identity.js';
import { NEVER } from '../../util/abort.js';
import { redact } from '../../util/redact.js';
import { within } from '../../util/timing.js';
import { adviceFor, refuseTooFewPids } from './advice.js';
import type { Client } from './client.js';
import { complaintOf } from './complaints.js';
import { HelperFailure } from './contents/helper.js';
import { seed } from './contents/seed.js';
import { type Startup, startupOf } from './contents/startup.js';
import { planStorage, type Storage } from './contents/storage.js';
import type { Engine } from './engine.js';
import { handOver } from './environment.js';
import { linesOf, list } from './inspect.js';
import type { Launch } from './launch.js';
import { labelsFor } from './limit-args.js';
import { withMountOwner } from './mount-owner.js';
import { fitNetwork } from './network.js';
import { isOtherPlatform, lacksPlatform } from './platform.js';
import { remove } from './remove.js';
import { runArgs } from './run-args.js';
import { withLayers } from './snapshots/layers.js';
import { gated, mayRaise, raiseFirst } from './walls/gate.js';

const CREATE_MS = 120_000;
const LONG_CLAIM_SECONDS = 60;
/** How long a create that was cut short waits for its own cleanup. */
const CLEANUP_MS = 1500;

type Made = Container | 'conflict' | 'no-image' | 'no-fence';

async function launchOnce(
  { client, creating }: Engine,
  launch: Launch,
  storage: Storage,
  startup: Startup,
  signal: AbortSignal,
): Promise<Finished> {
  const handover = handOver(startup.env, launch.facts.isPodman, client.choice);
  let pid = 0;
  try {
    return await client.call(runArgs(launch, storage, startup, handover.args), signal, {
      timeoutMs: CREATE_MS,
      env: handover.env,
      input: handover.input,
      onSpawn(spawned) {
        pid = spawned;
        creating.add(pid);
      },
    });
  } catch (error) {
    // No list by label would show it, and the name of a session's container is never tried again.
    if (launch.facts.isPodman && pid !== 0) {
      await within(
        CLEANUP_MS,
        freeStaleName(client, launch.request.name, NEVER).catch(() => {}),
      );
    }
    throw error;
  } finally {
    creating.delete(pid);
    handover.dispose();
  }
}

/** A Podman that was killed while creating leaves the name taken in its storage, with no container to show for it. */
async function freeStaleName(client: Client, name: string, signal: AbortSignal): Promise<void> {
  const args = ['ps', '--all', '--external', '--no-trunc', '--format={{.ID}} {{.Names}} {{.State}}'];
  for (const line of linesOf(await client.query(args, signal))) {
    const [id = '', listedName, state] = line.split(' ');
    if (listedName === name && state?.toLowerCase() === 'storage') await client.call(['rm', '--force', id], signal);
  }
}

export async function create(engine: Engine, request: CreateRequest, signal: AbortSignal): Promise<Made> {
  const { client, route, settings } = engine;
  const [image, facts] = await Promise.all([route.inspectImage(request.spec.image, signal), route.facts(signal)]);
  if (!image || (facts.isPodman && isOtherPlatform(image.platform, settings.extraArgs))) return 'no-image';

  const agentFolder = engine.isElsewhere ? undefined : request.agentFolder;
  const asked: Launch = { request: withLayers({ ...request, agentFolder }, facts), settings, facts, image };
  refuseTooFewPids(asked);
  if (request.spec.network === 'public' && !(await mayRaise(asked))) return 'no-fence';
  let launch: Launch = { ...asked, request: fitNetwork(asked) };
  try {
    launch = await withMountOwner(engine, launch, signal);
    const storage = await planStorage(engine, launch, signal);
    const seeding = await seed(engine, launch, storage, signal);
    const startup = startupOf(launch, storage, seeding);
    const labels = { ...launch.request.labels, ...(storage.workdir && { [LABEL.workdir]: storage.workdir.target }) };
    const labelled = { ...launch, request: { ...launch.request, labels } };
    return await start(engine, labelled, storage, startup, signal).finally(seeding.helper?.close);
  } catch (error) {
    if (!(error instanceof HelperFailure)) throw error;
    if (error.kind !== 'slow') return refusal(client, launch, error.result, signal);
    throw new SandboxError(
      'CREATE_FAILED',
      `Could not read the files of the image ${request.spec.image}: ${error.message}. Check the engine's load, and that the image's /bin/sh works.`,
    );
  }
}

async function refusal(client: Client, launch: Launch, result: Finished, signal: AbortSignal): Promise<'no-image'> {
  if (lacksPlatform(result.stderr, launch.settings.extraArgs)) return 'no-image';
  const secrets = [...Object.values(launch.request.spec.env), ...Object.values(launch.request.env)];
  const complaint = complaintOf({ ...result, stderr: redact(result.stderr, secrets) });
  throw new SandboxError(
    'CREATE_FAILED',
    `The engine could not start the sandbox: ${complaint}. ${await adviceFor(client, result.stderr, launch, signal)}`,
  );
}

/** After an abort, the caller sees to what is left. */
async function wallInOrRemove(engine: Engine, launch: Launch, made: Container, signal: AbortSignal): Promise<boolean> {
  let isWalled = false;
  try {
    isWalled = await raiseFirst(engine, launch, made, signal);
    return isWalled;
  } finally {
    if (!isWalled && !signal.aborted) await engine.route.remove([made], true, signal);
  }
}

async function start(
  engine: Engine,
  first: Launch,
  storage: Storage,
  startup: Startup,
  signal: AbortSignal,
): Promise<Made> {
  const { client } = engine;
  const { request, facts } = first;
  for (let launch = first; ; ) {
    const startedAt = performance.now();
    const result = await launchOnce(engine, launch, storage, gated(launch, startup), signal);
    const id = /^[0-9a-f]{64}$/m.exec(result.stdout)?.[0];
    if (result.exitCode === 0 && id) {
      const made: Container = {
        id,
        name: request.name,
        state: 'running',
        labels: labelsFor(launch),
        changedAt: Date.now(),
      };
      if (await wallInOrRemove(engine, launch, made, signal)) return made;
      // On a swamped machine the gate may have given up first.
      const { claimSeconds } = launch.request;
      if (claimSeconds >= LONG_CLAIM_SECONDS || performance.now() - startedAt < claimSeconds * 1000) return 'no-fence';
      launch = { ...launch, request: { ...launch.request, claimSeconds: LONG_CLAIM_SECONDS } };
      continue;
    }
    if (/name .*is already in use/i.test(result.stderr)) {
      if (facts.isPodman) await freeStaleName(client, request.name, signal);
      return 'conflict';
    }
    // Found by its creation id: the name could be someone else's by now.
    const halfMade = await list(client, { [LABEL.creation]: request.labels[LABEL.creation] ?? 'none' }, signal);
    await remove(client, halfMade, true, signal);

    const { agentFolder } = launch.request;
    if (agentFolder && result.stderr.includes(basename(agentFolder))) {
      // A remote engine, or one that sees other folders than we do. The agent is then sent through an exec.
      engine.isElsewhere = existsSync(agentFolder);
      if (request.spec.network === 'public') return 'no-fence';
      launch = { ...launch, request: { ...launch.request, agentFolder: undefined } };
      continue;
    }
    const triedQuota = request.spec.diskMb > 0 && launch.facts.enforces.diskMb;
    if (!triedQuota || !/quota|storage.opt/i.test(result.stderr)) return refusal(client, launch, result, signal);
    launch = { ...launch, facts: { ...facts, enforces: { ...facts.enforces, diskMb: false } } };
  }
}
