// Forks share a base through overlays, which a rootful Docker mounts as volumes. Such a volume holds no file of its own.
import { existsSync } from 'node:fs';
import { chmod, chown, mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Container, CreateRequest, Labels } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import type { Unpacking } from '../../../link/host-trees.js';
import { FORMAT } from '../../../policy/format.js';
import { digest, LABEL } from '../../../policy/identity.js';
import type { DataFolder } from '../../../policy/layout.js';
import { LAYER_WORK, type LayeredLocation } from '../../../state/bases.js';
import { choosesUsers, HelperFailure, runHelper } from '../contents/helper.js';
import type { Engine } from '../engine.js';
import type { EngineFacts } from '../facts.js';
import type { Launch } from '../launch.js';
import { managedMountArg, mountFlag } from '../mount-args.js';
import { type EngineSettings, enginePath } from '../options.js';

const UNPACKED = '/.sandkeeper-base';
const UNPACKING_MS = 2 * 60 * 60_000;

type Overlay = Record<'lower' | 'upper' | 'work', string>;

const hasOverlays = ({ isPodman, isRootless, isDesktop }: EngineFacts): boolean =>
  !isPodman && !isRootless && !isDesktop;

function overlayArg(overlay: Overlay, mount: readonly string[], labels: Labels, { pathMap }: EngineSettings): string {
  const folders = Object.entries(overlay).map(([role, path]) => `${role}dir=${enginePath(path, pathMap)}`);
  // Without redirect_dir, no folder of the base could be renamed. An index would tie the key's folders to the base's inodes.
  const options = ['nosuid', 'nodev', 'redirect_dir=on', 'index=off', ...folders].join(',');
  return mountFlag([
    ...['type=volume', ...mount, 'volume-nocopy=true', 'volume-driver=local'],
    ...['type=overlay', 'device=overlay', `o=${options}`].map((option) => `volume-opt=${option}`),
    ...[LABEL.managed, LABEL.format, LABEL.scope, LABEL.id].map((name) => `volume-label=${name}=${labels[name]}`),
  ]);
}

export async function mayLayer({ route, settings, lacksOverlays }: Engine, signal: AbortSignal): Promise<boolean> {
  const facts = await route.facts(signal);
  return hasOverlays(facts) && !facts.hasSelinux && !lacksOverlays && !choosesUsers(settings.extraArgs);
}

export async function unpack(engine: Engine, unpacking: Unpacking, signal: AbortSignal): Promise<boolean> {
  const { scope, agentFolder, folder, partCount, keepsReserve, chunks } = unpacking;
  const { route, settings } = engine;
  const [image, facts] = await Promise.all([route.inspectImage(unpacking.image, signal), route.facts(signal)]);
  if (!image) return false;
  const trial = {
    lower: join(folder, 'trial/lower'),
    upper: join(folder, 'trial/upper'),
    work: join(folder, 'trial/work'),
  };
  const names = Array.from({ length: partCount }, (_, position) => String(position));
  for (const path of [...Object.values(trial), ...names.map((name) => join(folder, name))])
    await mkdir(path, { recursive: true });
  const setting = { settings, facts, image, scope, agentFolder, memoryMb: 0 };
  const labels = { [LABEL.managed]: '1', [LABEL.format]: String(FORMAT), [LABEL.scope]: scope, [LABEL.id]: 'trial' };
  // The helper starts only if an overlay can be mounted on this disk.
  const args = [
    managedMountArg(folder, UNPACKED, setting),
    overlayArg(trial, [`target=${UNPACKED}-trial`], labels, settings),
  ];
  const request = { folders: names.map((name) => `${UNPACKED}/${name}`), keepsReserve };
  try {
    await runHelper(engine, setting, { call: 'unpack', request, input: chunks, args, timeoutMs: UNPACKING_MS }, signal);
    return true;
  } catch (error) {
    if (!(error instanceof HelperFailure && error.kind === 'ended')) throw error;
    engine.lacksOverlays = /mount/i.test(error.message);
    return false;
  }
}

/** The containers of one key must share one mount of each overlay, so its volume has a name. */
const volumeFor = ({ source, token }: LayeredLocation, target: string): string =>
  `sandkeeper-layers-${digest(24, source, token, target)}`;

/** Gives the request the label that names its volumes. */
export function withLayers(request: CreateRequest, facts: EngineFacts): CreateRequest {
  const data: LayeredLocation | undefined = request.data;
  if (!data?.layers) return request;
  if (!hasOverlays(facts)) {
    throw new SandboxError(
      'CREATE_FAILED',
      'This fork shares its files with others through an overlay, which only a rootful Docker can mount. Use that engine, or export() the key there and import() it here.',
    );
  }
  const volumes = data.layers.targets.map((target) => volumeFor(data, target));
  return { ...request, labels: { ...request.labels, [LABEL.layers]: volumes.join(',') } };
}

export function overlayOf(data: LayeredLocation | undefined, { folder, target }: DataFolder): Overlay | undefined {
  const position = data?.layers?.targets.indexOf(target) ?? -1;
  if (!data?.layers || position < 0) return undefined;
  const { source, layers } = data;
  return {
    lower: join(layers.base, String(position)),
    upper: join(source, folder),
    work: join(source, LAYER_WORK, folder),
  };
}

/** An overlay's top has the owner and the mode of its upper folder. */
export async function prepareLayers(data: LayeredLocation | undefined, folders: readonly DataFolder[]): Promise<void> {
  for (const { lower, upper, work } of folders.flatMap((folder) => overlayOf(data, folder) ?? [])) {
    if (existsSync(work)) continue;
    const { mode, uid, gid } = await stat(lower);
    await mkdir(upper, { recursive: true });
    await chmod(upper, mode);
    // A host that is not root keeps it, as it does any data folder.
    await chown(upper, uid, gid).catch(() => {});
    await mkdir(work, { recursive: true });
  }
}

/** Undefined for a folder that lies over no base. */
export function layeredMountArg(
  { request: { data, labels }, settings }: Launch,
  folder: DataFolder,
): string | undefined {
  const overlay = overlayOf(data, folder);
  return (
    data &&
    overlay &&
    overlayArg(overlay, [`source=${volumeFor(data, folder.target)}`, `target=${folder.target}`], labels, settings)
  );
}

/** The engine leaves one that another container has. What is left otherwise is the next sweep's. */
export async function removeLayerVolumes(
  { client }: Engine,
  gone: readonly Container[],
  signal: AbortSignal,
): Promise<void> {
  const names = gone.flatMap(({ labels }) => labels[LABEL.layers]?.match(/sandkeeper-layers-[0-9a-f]+/g) ?? []);
  if (names.length > 0) await client.call(['volume', 'rm', ...names], signal).catch(() => {});
}
