// The manual's code samples, and a project to run them in.
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PACKAGE_ROOT, scratchFolder } from './world.js';

const SUPERVISOR = "createSupervisor({ sandbox: { image: 'debian:stable-slim' } })";

export const read = (path) => readFileSync(join(PACKAGE_ROOT, path), 'utf8');
export const PAGES = ['README.md', ...readdirSync(join(PACKAGE_ROOT, 'docs')).map((name) => `docs/${name}`)];
export const samplesIn = (page, text = read(page)) =>
  [...text.matchAll(/^```(?:ts|js)\n(.*?)^```/gms)].map(([, code]) => code);

const anchorsOf = (page) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

export function brokenLinksIn(page) {
  const links = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)];
  const isBroken = ([, target, anchor]) => {
    const path = target ? join(dirname(page), target) : page;
    return !existsSync(join(PACKAGE_ROOT, path)) || (anchor !== '' && !anchorsOf(path).includes(anchor));
  };
  return links.filter(isBroken).map(([link]) => `${page}: ${link}`);
}

/** What its comments say that a sample prints. */
export const promisedBy = (sample) => [...sample.matchAll(/console\.log.*\/\/ (.*)/g)].map(([, line]) => line);

export function emptyProject() {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'package.json'), '{ "private": true, "type": "module" }');
  return folder;
}

/** It has this package, and all that its tests have. */
export function linkedProject() {
  const project = emptyProject();
  mkdirSync(join(project, 'node_modules'));
  symlinkSync(PACKAGE_ROOT, join(project, 'node_modules/sandkeeper'));
  for (const name of readdirSync(join(PACKAGE_ROOT, 'node_modules')))
    symlinkSync(join(PACKAGE_ROOT, 'node_modules', name), join(project, 'node_modules', name));
  return project;
}

/** Writes a sample with only its supervisor's options changed, to the world's. Gives what to start it with. */
export function placeSample(world, sample, sandbox) {
  if (!sample.includes(SUPERVISOR)) throw new Error(`A sample that is run must have ${SUPERVISOR}.`);
  const [cwd, { engine }] = [linkedProject(), world];
  const options = JSON.stringify(world.options({ sandbox }));
  writeFileSync(join(cwd, 'sample.js'), sample.replace(SUPERVISOR, `createSupervisor(${options})`));
  return { cwd, env: { ...process.env, PATH: `${engine.dir}:${process.env.PATH}` } };
}
