import { SandboxError } from '../../errors.js';
import { type Client, complaintOf } from './client.js';
import { linesOf, parseJson } from './inspect.js';

export interface Image {
  entrypoint: string[];
  volumes: string[];
  user: string;
  nodeOptions: string | undefined;
}

interface InspectedImage {
  Config?: {
    Entrypoint?: string[] | null;
    Volumes?: Record<string, unknown> | null;
    User?: string;
    Env?: string[] | null;
  } | null;
}

function toImage({ Config }: InspectedImage): Image {
  return {
    entrypoint: Config?.Entrypoint ?? [],
    volumes: Object.keys(Config?.Volumes ?? {}),
    user: Config?.User ?? '',
    nodeOptions: Config?.Env?.findLast((entry) => entry.startsWith('NODE_OPTIONS='))?.replace('NODE_OPTIONS=', ''),
  };
}

export async function inspectImage(client: Client, image: string, signal: AbortSignal): Promise<Image | undefined> {
  const result = await client.call(['image', 'inspect', image], signal);
  const printed = parseJson(result.stdout);
  const [found]: InspectedImage[] = Array.isArray(printed) ? printed : [];
  if (found) return toImage(found);
  const complaint = complaintOf(result);
  if (/no such image|image not known|failed to find image/i.test(complaint)) return undefined;
  if (/reference|repository name/i.test(complaint)) throw unavailable(image, complaint);
  throw client.failed('image inspect', complaint);
}

function unavailable(image: string, complaint: string): SandboxError {
  return new SandboxError(
    'IMAGE_UNAVAILABLE',
    `Could not get the image ${image}: ${complaint}. Check its name and tag, and that the engine can reach and log in to its registry.`,
  );
}

export async function pull(
  client: Client,
  image: string,
  onProgress: (line: string) => void,
  signal: AbortSignal,
): Promise<void> {
  // Docker reports on stdout, Podman on stderr.
  const onOutput = (text: string): void => {
    for (const line of linesOf(text)) onProgress(line.trim());
  };
  const result = await client.call(['pull', image], signal, { timeoutMs: Infinity, onOutput });
  if (result.exitCode !== 0) throw unavailable(image, complaintOf(result));
}
