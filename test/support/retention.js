// Moves time and state about, for tests of what is removed when.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { waitingFiles } from './chunks.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const ZERO_RETENTION = { sleepMs: 0, removeMs: 0, dataMs: 0, trashMs: 0 };

export const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

export function editJson(path, change) {
  const content = readJson(path);
  writeFileSync(path, JSON.stringify({ ...content, ...change(content) }));
}

const earlier = (stamp, ms) => ({ ...stamp, wall: stamp.wall - ms, uptime: stamp.uptime - ms });

export const recordPath = (world, key = 'key') => world.stored('records').find((path) => readJson(path).key === key);

export function ageRecord(world, ms, key = 'key') {
  editJson(recordPath(world, key), ({ usedAt }) => ({ usedAt: earlier(usedAt, ms) }));
}

export function ageTrash(world, ms) {
  for (const item of world.stored('trash')) editJson(join(item, 'arrival.json'), ({ at }) => ({ at: earlier(at, ms) }));
}

/** Sets this process's wall clock off by `ms` until the test ends. */
export function jumpClock(ms) {
  const clock = vi
    .spyOn(Date, 'now')
    .mockImplementation(() => Math.round(performance.timeOrigin + performance.now() + ms));
  onTestFinished(() => clock.mockRestore());
}

/** Leaves a persistent sandbox that nobody holds, with `/workspace/file` in it. Resolves to its container. */
export async function leaveSandbox(world, { key = 'key', command = 'echo kept >file', ...options } = {}) {
  const supervisor = world.supervisor(options);
  const { exitCode, stderr } = await supervisor.sandbox(key).exec(command);
  if (exitCode !== 0) throw new Error(`Could not set the sandbox up: ${stderr}`);
  await supervisor.close();
  return world.containers().find((container) => container.key === key);
}

/** The content of a workspace file in each folder of `data` or `trash` that has it, packed or not. */
export function storedFiles(world, kind, name = 'file') {
  return world.stored(kind).flatMap((folder) => {
    const path = join(folder, 'workspace', name);
    return (existsSync(path) ? readFileSync(path) : waitingFiles(folder)?.get(name))?.toString() ?? [];
  });
}

export const actionsOf = ({ actions }) => actions.map(({ key, action }) => `${key} ${action}`).sort();

/** As people do it: without the container's volumes. */
export function removeByHand(world, id) {
  world.cli('rm', '--force', ...(world.engine.name === 'podman' ? ['--time=0'] : []), id);
}

export async function killHost(host) {
  host.child.kill('SIGKILL');
  await host.ended;
}

/** A host that holds `key` until it is killed. */
export async function holdingHost(world, options, command = 'echo kept >file') {
  const body = `await supervisor.sandbox('key').exec(${JSON.stringify(command)}); say('holding'); await heard();`;
  const host = world.host(body, options);
  await host.hears('holding');
  return host;
}

/** The world's backend with some calls replaced. Each gets the real call as its first argument. */
export function backendWith(world, replacements) {
  const real = world.backend();
  const replaced = Object.entries(replacements).map(([name, call]) => [
    name,
    (...args) => call(() => real[name](...args), ...args),
  ]);
  // A test that watches `exec` wants the agent to be reached that way.
  return { ...(replacements.exec ? withoutDoor(real) : real), ...Object.fromEntries(replaced) };
}

/** As on a remote engine: the agent is sent and reached through `exec`. */
export const withoutDoor = (backend) => ({ ...backend, capabilities: { ...backend.capabilities, mountsAgent: false } });

export function mount(folder, ...args) {
  mkdirSync(folder, { recursive: true });
  execFileSync('mount', [...args, folder]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', folder]));
}

export const makeReadOnly = (folder) => mount(folder, '--bind', '--options=ro', folder);

/** Puts a small disk on the folder. Returns the function that leaves it without a free block or inode. */
export function mountSmallDisk(folder) {
  mount(folder, '--types=tmpfs', '--options=size=256k,nr_inodes=128,mode=700', 'tmpfs');
  return () => {
    mkdirSync(join(folder, 'filler'));
    const fill = 'cat /dev/zero >0; n=1; while true >$n; do n=$((n + 1)); done';
    execFileSync('sh', ['-c', fill], { cwd: join(folder, 'filler'), stdio: 'ignore' });
  };
}
