import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { scratchFolder } from './world.js';

/** What a command prints, which must succeed. */
export async function printed(box, command, options) {
  const result = await box.exec(command, options);
  expect(result, `${command}: ${result.stderr}`).toMatchObject({ exitCode: 0 });
  return result.stdout.replace(/\n$/, '');
}

/** The variables that a program started by a command sees. */
export async function variablesIn(box, options) {
  return parseVariables(await printed(box, 'cat /proc/self/environ', options));
}

export function parseVariables(environ) {
  return Object.fromEntries(environ.split('\0').map((entry) => /^([^=]*)=?(.*)$/s.exec(entry).slice(1)));
}

export const warningsOf = (world) => world.eventsOf('warning').map(({ reason }) => reason);

/** The engine's own record of the world's one container. */
export const storedConfig = (world) => JSON.parse(world.cli('container', 'inspect', world.containers()[0].id))[0];

export const imageId = (world, name) => JSON.parse(world.cli('image', 'inspect', name))[0].Id;

/** Writes files, by their relative paths, into a folder. An undefined one is left out. */
export function writeFiles(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    if (content === undefined) continue;
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { mode: 0o755 });
  }
  return folder;
}

/** An archive of a root filesystem with these files, and with this machine's programs unless `kind` is 'bare'. */
export function rootArchive({ kind = 'bash', programs = [], files = {} } = {}) {
  const archive = join(scratchFolder(), 'root.tar');
  if (kind !== 'bare') {
    execFileSync(fileURLToPath(new URL('../../fixtures/images/busybox.sh', import.meta.url)), [
      kind,
      archive,
      ...programs,
    ]);
  }
  const extra = Object.keys(files);
  if (files['etc/passwd']) execFileSync('tar', ['--delete', '-f', archive, './etc/passwd']);
  if (extra.length > 0) execFileSync('tar', ['-C', writeFiles(scratchFolder(), files), '-rf', archive, ...extra]);
  return archive;
}

/** An image for one test. `changes` are Dockerfile lines. */
export function imageWith(world, { changes = [], ...contents }) {
  const name = `localhost/sandkeeper-${randomBytes(4).toString('hex')}:1`;
  const flags = ['ENV PATH=/usr/bin:/bin', ...changes].flatMap((change) => ['--change', change]);
  world.cli('import', ...flags, rootArchive(contents), name);
  return name;
}

/** A client whose `info` is the engine's own, after a sed script. */
export const binaryReporting = (world, script, more = '') =>
  world.faultyBinary(`[ "$1" = info ] && { "$real" "$@" | sed -zE '${script}'; exit; }\n${more}`);

/** Sets variables of this process until the test ends. */
export function withHostVariables(variables) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  onTestFinished(() => {
    for (const name of Object.keys(variables)) {
      if (name in before) process.env[name] = before[name];
      else delete process.env[name];
    }
  });
}

/** Like s6-overlay's: it must be pid 1, runs a program from /run, clears the environment and keeps a service. */
export const S6_INIT = `#!/bin/sh
[ $$ = 1 ] || { echo 'can only run as pid 1' >&2; exit 100; }
printf '#!/bin/sh\\necho supervised >/run/service\\n' >/run/stage2 && chmod +x /run/stage2 && /run/stage2 || exit 111
sleep 1000 &
env -i PATH=/bin "$@"
`;

/** The limits that the kernel has for a sandbox, on either version of cgroups. One of all the processors is none. */
export async function limitsInside(box) {
  const files = [
    'cpu.max cpu/cpu.cfs_quota_us',
    'memory.max memory/memory.limit_in_bytes',
    'pids.max pids/pids.max',
    'memory.swap.max',
    'memory/memory.memsw.limit_in_bytes',
  ];
  const reads = files.map((names) => `echo "x $(cat ${names} 2>/dev/null)"`);
  const lines = (await printed(box, `(cd /sys/fs/cgroup; ${reads.join('; ')})`)).split('\n');
  const [quota, memory, pids, swap, withSwap] = lines
    .map((line) => Number(line.split(' ')[1]))
    .map((amount) => (amount > 0 && Number.isSafeInteger(amount) ? amount : 0));
  const cpus = Math.round(quota / 100) / 1000;
  const swapMb = (swap || withSwap - memory) / 2 ** 20;
  return { cpus: cpus < availableParallelism() ? cpus : 0, memoryMb: memory / 2 ** 20, pids, swapMb };
}
