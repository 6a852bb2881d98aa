// The package as a user gets it: packed, and installed in an empty folder.
import { execFileSync, spawn } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { hostEnvironment } from './host-environment.js';
import { engines, PACKAGE_ROOT } from './world.js';

// A private engine's folder lasts as long as the run, so every test file finds the first one's install there.
const lasting = engines[0]?.dir;
const home = lasting ?? mkdtempSync(join(tmpdir(), 'sandkeeper-installed-'));
if (!lasting) afterAll(() => rmSync(home, { recursive: true, force: true }));

const npm = (cwd, ...args) => execFileSync('npm', args, { cwd, encoding: 'utf8', stdio: 'pipe' });

/** From a copy without scripts: `npm pack` runs `prepare` whatever it is told, and that rewrites dist under other tests. */
function pack(copy) {
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));
  for (const name of [...manifest.files, 'README.md', 'LICENSE']) {
    if (existsSync(join(PACKAGE_ROOT, name))) cpSync(join(PACKAGE_ROOT, name), join(copy, name), { recursive: true });
  }
  writeFileSync(join(copy, 'package.json'), JSON.stringify(manifest));
  return join(copy, JSON.parse(npm(copy, 'pack', '--json'))[0].filename);
}

function install(folder) {
  const draft = mkdtempSync(`${folder}-`);
  const project = join(draft, 'project');
  try {
    const tarball = pack(join(draft, 'package'));
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{ "private": true, "type": "module" }');
    npm(project, 'install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', tarball);
    renameSync(project, folder);
  } catch (error) {
    // Another worker was quicker.
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

const build = statSync(join(PACKAGE_ROOT, 'dist/cli/main.js'));
const folder = join(home, `installed-${build.ino}-${Math.round(build.mtimeMs)}`);
if (!existsSync(folder)) install(folder);

/** `folder` is a project that depends on sandkeeper; `binary` is its `sandkeeper` command. */
export const installed = { folder, binary: join(folder, 'node_modules/.bin/sandkeeper') };

/** The flags that point the command at a world's engine, profile and state directory. */
export function flagsFor({ engine, profile, stateDir }) {
  return ['--backend', engine.name, '--binary', engine.binary, '--profile', profile, '--state-dir', stateDir];
}

/** Runs the installed command. Resolves to `{ code, signal, stdout, stderr }`; the promise also has `child`. */
export function sandkeeper(args, { input, env, encoding = 'utf8' } = {}) {
  const child = spawn(installed.binary, args, {
    cwd: folder,
    env: { ...hostEnvironment(), ...env },
    stdio: [input === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'],
  });
  child.stdin?.on('error', () => {});
  if (input?.pipe) input.pipe(child.stdin);
  else child.stdin?.end(input);
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    child[name].setEncoding(encoding).on('data', (text) => {
      output[name] += text;
    });
  }
  const ended = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
  return Object.assign(ended, { child });
}
