import { stripVTControlCharacters } from 'node:util';
import type { BuildRequest } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Engine } from './engine.js';
import { linesOf } from './inspect.js';

const LINES_QUOTED = 12;
const MOST_QUOTED = 2000;

const PODMAN_PULLS = { missing: [], always: ['--pull-always'], never: ['--pull-never'] };

export async function build(
  { client, settings }: Engine,
  { image, dockerfile, context, args, pull }: BuildRequest,
  onProgress: (line: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const { platform } = settings.extraArgs;
  // Podman's own format drops SHELL and HEALTHCHECK.
  const dialect = (await client.isPodman(signal))
    ? ['--format=docker', '--layers', ...PODMAN_PULLS[pull]]
    : pull === 'always'
      ? ['--pull']
      : [];
  const words = [
    ...['build', '--force-rm', `--tag=${image}`, `--file=${dockerfile}`, ...dialect],
    ...(platform ? [`--platform=${platform}`] : []),
    ...Object.entries(args).map(([name, value]) => `--build-arg=${name}=${value}`),
    context,
  ];
  let last: string[] = [];
  const onOutput = (text: string): void => {
    const lines = linesOf(stripVTControlCharacters(text))
      .map((line) => line.trim())
      .filter(Boolean);
    last = [...last, ...lines].slice(-LINES_QUOTED);
    for (const line of lines) onProgress(line);
  };
  const env = { BUILDKIT_PROGRESS: 'plain' };
  const { exitCode } = await client.call(words, signal, { timeoutMs: Infinity, onOutput, env });
  if (exitCode === 0) return;
  const output = last.join('\n').slice(-MOST_QUOTED);
  throw new SandboxError(
    'IMAGE_UNAVAILABLE',
    `The image could not be built. Mend its Dockerfile. The build ended with:\n${output}`,
  );
}
