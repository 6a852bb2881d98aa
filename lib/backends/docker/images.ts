import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Labels } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import { isRecord } from '../../options/schema.js';
import { parseJson } from '../../util/json.js';
import type { Client } from './client.js';
import { complaintOf } from './complaints.js';
import { linesOf } from './inspect.js';

export interface Image {
  id: string;
  entrypoint: string[];
  /** The absolute ones, with no slash at the end. */
  volumes: string[];
  user: string;
  workdir: string;
  /** `os/arch/variant`; a part that the image does not state is empty. */
  platform: string;
  labels: Labels;
  /** Each as `NAME=value`. */
  env: string[];
  home: string | undefined;
  nodeOptions: string | undefined;
}

interface InspectedImage {
  Id: string;
  Os?: string;
  Architecture?: string;
  Variant?: string;
  Config?: {
    Entrypoint?: string[] | null;
    Volumes?: Record<string, unknown> | null;
    User?: string;
    WorkingDir?: string;
    Labels?: Labels | null;
    Env?: string[] | null;
  } | null;
}

function toImage({ Id, Config, Os, Architecture, Variant }: InspectedImage): Image {
  const variable = (name: string): string | undefined =>
    Config?.Env?.findLast((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1);
  const volumes = Object.keys(Config?.Volumes ?? {}).filter((path) => path.startsWith('/'));
  return {
    id: Id,
    home: variable('HOME'),
    entrypoint: Config?.Entrypoint ?? [],
    volumes: [...new Set(volumes.map((path) => path.replace(/(.)\/$/, '$1')))],
    user: Config?.User ?? '',
    workdir: Config?.WorkingDir || '/',
    platform: [Os, Architecture, Variant].join('/'),
    labels: Config?.Labels ?? {},
    env: Config?.Env ?? [],
    nodeOptions: variable('NODE_OPTIONS'),
  };
}

const isInspectedImage = (item: unknown): item is InspectedImage => isRecord(item) && typeof item.Id === 'string';

export const imageIn = (inspected: unknown): Image | undefined =>
  isInspectedImage(inspected) ? toImage(inspected) : undefined;

/** For an inspection that gave no image. `failed` makes the error that blames the engine. */
export function refuseUnlessMissing(image: string, complaint: string, failed: () => Error): undefined {
  if (/no such image|image not known|failed to find image/i.test(complaint)) return undefined;
  throw /reference|repository name/i.test(complaint) ? unavailable(image, complaint) : failed();
}

export async function inspectImage(client: Client, image: string, signal: AbortSignal): Promise<Image | undefined> {
  const result = await client.call(['image', 'inspect', image], signal);
  const printed = parseJson(result.stdout);
  const complaint = complaintOf(result);
  const found = imageIn(Array.isArray(printed) && printed[0]);
  return found ?? refuseUnlessMissing(image, complaint, () => client.failed('image inspect', complaint));
}

function unavailable(image: string, complaint: string): SandboxError {
  return new SandboxError(
    'IMAGE_UNAVAILABLE',
    `Could not get the image ${image}: ${complaint}. Check its name and tag, and that the engine can reach and log in to its registry.`,
  );
}

/** A Podman that is killed leaves its half-downloaded layers in TMPDIR, so it gets a folder that we delete. */
async function downloadFolder(client: Client, signal: AbortSignal): Promise<string | undefined> {
  // Without a runtime directory, a rootless Podman keeps its own state in TMPDIR too.
  const isSafe = process.platform === 'linux' && (process.getuid?.() === 0 || process.env.XDG_RUNTIME_DIR);
  if (!isSafe || !(await client.isPodman(signal))) return undefined;
  return mkdtemp(join(process.env.TMPDIR || '/var/tmp', 'sandkeeper-pull-')).catch(() => undefined);
}

export async function pull(
  client: Client,
  flags: readonly string[],
  image: string,
  onProgress: (line: string) => void,
  signal: AbortSignal,
): Promise<void> {
  // Docker reports on stdout, Podman on stderr.
  const onOutput = (text: string): void => {
    for (const line of linesOf(text)) onProgress(line.trim());
  };
  const folder = await downloadFolder(client, signal);
  const env = folder === undefined ? undefined : { TMPDIR: folder };
  try {
    const result = await client.call(['pull', ...flags, image], signal, { timeoutMs: Infinity, onOutput, env });
    if (result.exitCode !== 0) throw unavailable(image, complaintOf(result));
  } finally {
    if (folder) await rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
  }
}
