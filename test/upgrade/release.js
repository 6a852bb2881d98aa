// A released version, built from this repository's history.
import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cached } from '../../fixtures/cache.js';

const PACKAGE_ROOT = fileURLToPath(new URL('../..', import.meta.url));

const COMMITS = {
  '0.1.0': '18922a51bd6b8afecd2749a09a8b179b9c567dc9',
  '0.2.0': 'fd41edde3f2dd5d15ea91a4515abbec408de404f',
};

function build(commit, folder) {
  const archive = spawnSync('git', ['archive', commit], { cwd: PACKAGE_ROOT, maxBuffer: 1e9 });
  if (archive.status !== 0) {
    const fix = 'Run it in a clone with its history; in a shallow one, run: git fetch --unshallow';
    throw new Error(`The upgrade test builds commit ${commit}. ${fix}\n${archive.error ?? archive.stderr}`);
  }
  const run = (program, args, input) => execFileSync(program, args, { cwd: folder, input, stdio: 'pipe' });
  run('tar', ['--extract'], archive.stdout);
  // Its own `prepare` script builds it.
  run('npm', ['ci', '--include=dev', '--prefer-offline', '--no-audit']);
}

/** The pages of that version's manual, by path. */
export function manualOf(version) {
  const git = (...args) => execFileSync('git', args, { cwd: PACKAGE_ROOT, encoding: 'utf8' });
  const pages = git('ls-tree', '--name-only', COMMITS[version], 'README.md', 'docs/').trim().split('\n');
  return new Map(pages.map((page) => [page, git('show', `${COMMITS[version]}:${page}`)]));
}

/** A folder with that version, installed and built. */
export const releaseFolder = (version) =>
  cached(`release-${version}`, COMMITS[version], (draft) => build(COMMITS[version], draft));

/** The exports of that version's package. */
export const importRelease = (version, entry = 'index.js') => import(join(releaseFolder(version), 'dist', entry));
