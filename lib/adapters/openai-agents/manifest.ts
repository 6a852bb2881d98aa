import { realpath } from 'node:fs/promises';
import { posix } from 'node:path';
import {
  type Entry,
  type GitRepo,
  Manifest,
  type ManifestInit,
  normalizeRelativePath,
  permissionsForSandboxEntry,
  SandboxConfigurationError,
  SandboxUnsupportedFeatureError,
} from '@openai/agents-core/sandbox';
import { isHostPathWithinRoot, sandboxPathGrantHostPath } from '@openai/agents-core/sandbox/internal';
import type { Sandbox } from '../../index.js';
import { quote } from '../../util/quote.js';
import { runOwn, unlessMissing } from '../common/files.js';

const ENTRY_TYPES = ['dir', 'file', 'local_file', 'local_dir', 'git_repo'];

export function unsupported(what: string, fix: string): Error {
  return new SandboxUnsupportedFeatureError(`sandkeeper does not take ${what}. ${fix}`);
}

export function refuseRunAs(runAs: string | undefined): void {
  if (runAs !== undefined) throw unsupported('runAs', "Set the sandbox's `user` option.");
}

export function withChanges(manifest: Manifest, changes: ManifestInit): Manifest {
  return new Manifest({ ...manifest, ...changes });
}

/** What isolates a sandbox is fixed by its own options, and a manifest that asks for more must not seem to get it. */
export function checkManifest(manifest: Manifest): void {
  const entries = Array.from(manifest.iterEntries(), ({ entry }) => entry);
  if (manifest.users.length > 0 || manifest.groups.length > 0 || entries.some(({ group }) => group))
    throw unsupported("a manifest's users or groups", "Put them in the image, and set the sandbox's `user` option.");
  const other = entries.find(({ type }) => !ENTRY_TYPES.includes(type));
  if (other) throw unsupported(`a manifest entry of type ${other.type}`, "Set the sandbox's `mounts` option.");
}

/** The framework's rule: a source on the host lies in the current directory, or in a path that the manifest grants. */
async function hostSource(source: string, manifest: Manifest): Promise<string> {
  const path = await realpath(source);
  for (const root of [process.cwd(), ...manifest.extraPathGrants.map(sandboxPathGrantHostPath)]) {
    if (isHostPathWithinRoot(await realpath(root).catch(() => root), path)) return path;
  }
  throw new SandboxConfigurationError(`${path} is outside the current directory. Add it to extraPathGrants.`);
}

/** In the sandbox, and so under its network's rules. It appears whole or not at all. */
async function clone(box: Sandbox, path: string, { repo, host = 'github.com', ref = 'HEAD', subpath }: GitRepo) {
  const url = repo.includes('://') || repo.startsWith('git@') ? repo : `https://${host}/${repo}.git`;
  const draft = quote(`${path}.cloning`);
  const steps = [
    `rm -rf ${draft}`,
    `git init -q ${draft}`,
    `git -C ${draft} remote add -- origin ${quote(url)}`,
    `git -C ${draft} fetch -q --depth 1 -- origin ${quote(ref)}`,
    `git -C ${draft} checkout -q FETCH_HEAD`,
    `rm -rf ${quote(path)}`,
    `mv ${draft}${subpath ? quote(`/${normalizeRelativePath(subpath)}`) : ''} ${quote(path)}`,
  ];
  await runOwn(box, `clone into ${path}`, `${steps.join(' && ')}; status=$?; rm -rf ${draft}; exit $status`);
}

async function create(box: Sandbox, manifest: Manifest, path: string, entry: Entry): Promise<void> {
  await box.files.mkdir(entry.type === 'dir' ? path : posix.dirname(path));
  if (entry.type === 'file') await box.writeFile(path, entry.content);
  else if (entry.type === 'git_repo') await clone(box, path, entry);
  else if (entry.type === 'local_file' || entry.type === 'local_dir')
    await box.files.upload(await hostSource(entry.src, manifest), path);
  const mode = (permissionsForSandboxEntry(entry.permissions).toMode() & 0o1777).toString(8);
  await runOwn(box, `set the mode of ${path}`, `chmod ${mode} ${quote(path)}`);
}

/** Every run applies its manifest, so what is there already is the agent's work, and stays. Ephemeral entries are renewed. */
export async function applyEntries(box: Sandbox, manifest: Manifest): Promise<void> {
  for (const { absolutePath, entry } of manifest.iterEntries()) {
    const isRoot = absolutePath === manifest.root;
    if (isRoot && entry.type !== 'dir')
      throw unsupported('an entry at the root itself', 'Give it a name under the root.');
    if (entry.ephemeral || !(await unlessMissing(box.files.stat(absolutePath))))
      await create(box, manifest, absolutePath, entry);
  }
}
