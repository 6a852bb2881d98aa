// How far a limit that the agent watches is overshot, and what the watch costs an idle sandbox.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statfsSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { docker } from '../../dist/index.js';
import { startEngine, stopEngine } from '../../fixtures/engines/engines.js';
import { importDebian } from '../../fixtures/images/images.js';
import { flush, median, succeed } from './measure.js';

const MIB = 2 ** 20;
const WRITER = 'dd if=/dev/zero of=big bs=1M count=1500';
/** Prints how a process that fills 1500 MiB of memory ended, and its peak in KiB. */
const EATER = `python3 -c 'import os
_, status, usage = os.wait4(os.spawnlp(os.P_NOWAIT, "dd", "dd", "if=/dev/zero", "of=/dev/null", "bs=1500M", "count=1"), 0)
print(status, usage.ru_maxrss)'`;

async function report(bench, operation, overshoot) {
  const runs = [];
  for (let round = 0; round < bench.count(9); round++) runs.push(Math.round(await overshoot()));
  bench.report(operation, `${median(runs)} MiB, at worst ${Math.max(...runs)}`);
}

async function writeUntilStopped(box, before = '') {
  const { limit } = await box.exec(before + WRITER);
  if (limit !== 'disk') throw new Error('The writer was not stopped.');
}

async function pastCap(box, capMb, before) {
  await writeUntilStopped(box, before);
  return Number.parseInt((await succeed(box, 'du -sm .; rm big')).stdout, 10) - capMb;
}

/** The scheduler's own count for every thread of the container, in milliseconds. */
function cpuMsOf(pids) {
  const threads = pids.flatMap((pid) => readdirSync(`/proc/${pid}/task`).map((id) => `/proc/${pid}/task/${id}`));
  return threads.reduce(
    (sum, thread) => sum + Number.parseInt(readFileSync(`${thread}/schedstat`, 'utf8'), 10) / 1e6,
    0,
  );
}

async function reportIdle(bench, operation, box) {
  const { container } = await box.inspect();
  const columns = bench.engine.name === 'podman' ? ['hpid'] : ['-o', 'pid'];
  await sleep(bench.count(3000, 10));
  const pids = (await bench.shell(`top ${container} ${columns.join(' ')}`)).stdout.match(/\d+/g);
  const [before, ms] = [cpuMsOf(pids), bench.count(20_000, 10)];
  await sleep(ms);
  bench.report(operation, `${((100 * (cpuMsOf(pids) - before)) / ms).toFixed(3)}% of a core`);
}

/** A disk of its own, which the engine's daemon must see too. */
function mountDisk(bench) {
  const [image, folder] = [join(bench.dir, 'disk'), join(bench.dir, 'mounted')];
  writeFileSync(image, '');
  truncateSync(image, 48 * 1024 * MIB);
  execFileSync('mkfs.ext4', ['-q', '-m', '0', '-T', 'largefile4', '-O', '^has_journal', image]);
  mkdirSync(folder);
  execFileSync('mount', ['--options=loop,noinit_itable', image, folder]);
  const freeMb = () => (statfsSync(folder).bavail * statfsSync(folder).bsize) / MIB;
  execFileSync('fallocate', ['-l', `${Math.floor(freeMb() - 2048 - 100)}M`, join(folder, 'ballast')]);
  return { folder, freeMb };
}

/** On an engine of its own, since a rootful one has the kernel enforce the limit. */
async function reportMemory(bench) {
  const engine = startEngine('docker-rootless');
  const supervisor = bench.supervisor({ backend: docker({ binary: engine.binary }) });
  try {
    const [image, memoryMb] = [importDebian(engine), 200];
    const box = supervisor.sandbox('hungry', { image, memoryMb, workspace: 'memory', lifetime: 'session' });
    await report(bench, 'Past a watched memoryMb', async () => {
      const [signal, peakKb] = (await succeed(box, EATER)).stdout.split(' ').map(Number);
      if (signal !== 9) throw new Error('The process was not killed.');
      return peakKb / 1024 - memoryMb;
    });
  } finally {
    await supervisor.close().finally(() => stopEngine(engine));
  }
}

export async function limits(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('capped', { diskMb: 200 });
  await report(bench, 'Past diskMb', () => pastCap(box, 200));
  await report(bench, 'Past diskMb, after a quiet time', () => pastCap(box, 200, 'sleep 1.5; '));
  await reportIdle(bench, 'An idle sandbox with a diskMb of 200', box);
  const job = await box.spawn('sleep 600');
  await reportIdle(bench, 'The same with a job that sleeps', box);
  await job.kill();
  await succeed(box, `mkdir many; (cd many; seq ${bench.count(100_000)} | xargs touch)`);
  flush(bench.dir);
  await report(bench, 'Past diskMb, with 100,000 files', () => pastCap(box, 200));

  // A private Docker does not see what is mounted after it has started.
  if (bench.engine.name === 'podman' && bench.engine.private) {
    const { folder, freeMb } = mountDisk(bench);
    const near = supervisor.sandbox('near', { mounts: [`${folder}:/workspace`] });
    try {
      await report(bench, 'Into a reserve of 2 GiB', async () => {
        await writeUntilStopped(near);
        const taken = 2048 - freeMb();
        await succeed(near, 'rm big');
        return taken;
      });
    } finally {
      await near.stop();
      execFileSync('umount', ['--lazy', folder]);
    }
    await reportMemory(bench);
  }
  await supervisor.close();
}
