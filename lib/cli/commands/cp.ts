import { statSync } from 'node:fs';
import { posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type Command, InvalidArgumentError } from 'commander';
import type { DownloadOptions, Files, OutsideLink } from '../../contract/files.js';
import { DEFAULT_MAX_DOWNLOAD_BYTES } from '../../options/files.js';
import { onAbort, unlessAborted } from '../../util/abort.js';
import { formatBytes } from '../../util/sizes.js';
import { type CommonFlags, loadOptions, withSupervisor } from '../options.js';
import { printWarning, showProgress } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { stoppable } from '../stoppable.js';
import { existingSandbox } from '../using.js';

const PROGRESS_MS = 100;
const MAX_LINKS_SHOWN = 20;
const STANDARD_STREAM = '-';
const SIDES = 'error: write one side as KEY:PATH, and the other as a path of this machine (./a:b if it has a colon)';

interface Flags extends CommonFlags {
  key?: string;
  maxBytes?: number;
  outsideLinks?: boolean;
}

type Options = DownloadOptions & { signal: AbortSignal };

interface Side {
  /** Undefined for this machine. */
  key?: string;
  path: string;
}

/** A key may hold colons, so the path starts at the first that is followed by `/`, `./` or `~`, and else at the last. */
function sideOf(word: string, key: string | undefined): Side {
  if (key !== undefined) return word.startsWith(':') ? { key, path: word.slice(1) || '.' } : { path: word };
  const colon = /:(\.?\/|~)/.exec(word)?.index ?? word.lastIndexOf(':');
  if (colon <= 0 || /^\.{0,2}\//.test(word)) return { path: word };
  return { key: word.slice(0, colon), path: word.slice(colon + 1) || '.' };
}

/** A source with no name of its own, such as `src/.`, is merged into the folder itself. */
function inside(folder: string, source: string): string {
  const name = posix.basename(source);
  return name === '..' || source.replace(/\/+$/, '') === '~' ? folder : `${folder.replace(/\/$/, '')}/${name}`;
}

async function copyIn(files: Files, from: string, to: string, { signal, onProgress }: Options): Promise<void> {
  if (from === STANDARD_STREAM) return pipeline(process.stdin, files.createWriteStream(to), { signal });
  // Whatever keeps it from being seen, the upload will report.
  const isFolder = to.endsWith('/') || (await files.stat(`${to}/`).then(Boolean, () => false));
  await files.upload(from, isFolder ? inside(to, from) : to, { signal, onProgress });
}

async function copyOut(files: Files, from: string, to: string, options: Options): Promise<void> {
  if (to === STANDARD_STREAM) return print(files, from, options.signal);
  const isFolder = to.endsWith('/') || statSync(to, { throwIfNoEntry: false })?.isDirectory();
  const { linksLeftOut } = await files.download(from, isFolder ? inside(to, from) : to, options);
  if (linksLeftOut.length > 0) printWarning(describeLeftOut(linksLeftOut));
}

function describeLeftOut(links: readonly OutsideLink[]): string {
  const named = links.slice(0, MAX_LINKS_SHOWN).map(({ path, target }) => `${path} -> ${target}`);
  if (links.length > named.length) named.push(`and ${links.length - named.length} more`);
  const [what, them] = links.length === 1 ? ['1 link', 'it'] : [`${links.length} links`, 'them'];
  return `Left out ${what} that could lead out of the copy: ${named.join(', ')}. To make ${them} too, add --outside-links.`;
}

/** A pipeline would pass the file's error on to stdout, where it would look like stdout's own. */
async function print(files: Files, path: string, signal: AbortSignal): Promise<void> {
  const file = files.createReadStream(path);
  onAbort(signal, () => file.destroy());
  for await (const chunk of file)
    await unlessAborted(new Promise((resolve) => process.stdout.write(chunk, resolve)), signal);
}

function progress(): (bytes: number) => void {
  let shownAt = performance.now();
  return (bytes) => {
    if (performance.now() - shownAt < PROGRESS_MS) return;
    shownAt = performance.now();
    showProgress(`Copied ${formatBytes(bytes)}`);
  };
}

function byteCount(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Write a whole number of bytes.');
  return Number(text);
}

async function cp(key: string, from: Side, to: Side, flags: Flags): Promise<number> {
  const [options, copy] = [await loadOptions(flags), from.key === undefined ? copyIn : copyOut];
  const { maxBytes, outsideLinks } = flags;
  return stoppable((signal) =>
    withSupervisor(options, async (supervisor) => {
      const { files } = await existingSandbox(supervisor, key);
      await copy(files, from.path, to.path, { signal, onProgress: progress(), maxBytes, outsideLinks }).catch(
        (error) => signal.aborted || Promise.reject(error),
      );
      return 0;
    }),
  );
}

export function addCp(program: Command): void {
  const command: Command = program
    .command('cp')
    .summary('copy a file or a folder into a sandbox, or out of it')
    .description('Copy a file or a folder into a sandbox, or out of it.')
    .argument('<from>', 'KEY:PATH, a path of this machine, or "-" for stdin')
    .argument('<to>', 'the same, or "-" for stdout; the copy goes inside a folder that is there')
    .option('--key <key>', 'for a key that looks like a path; then write its side as :PATH')
    .option(
      '--max-bytes <bytes>',
      `the most to copy out to a path (default: ${formatBytes(DEFAULT_MAX_DOWNLOAD_BYTES)})`,
      byteCount,
    )
    .option('--outside-links', "in a copy out, also make the links that lead out of it, to this machine's own files")
    .action(async (source: string, target: string) => {
      const flags = command.optsWithGlobals<Flags>();
      const [from, to] = [sideOf(source, flags.key), sideOf(target, flags.key)];
      const [key, other] = [from.key, to.key].filter((given) => given !== undefined);
      if (key === undefined || other !== undefined) command.error(SIDES);
      process.exitCode = await cp(key, from, to, flags);
    });
  addRetentionOptions(command, ['sleepMs']);
}
