import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { bareClient, started } from './contenders.js';
import { flush, interleave, median, memoryGauge, succeed, time, timeThenTidy } from './measure.js';

const FILES_IN_A_FOLDER = 100;
const FILE_BYTES = 25_000;
const EDIT = 'for n in 1 2; do echo more >>folder-$n/xaa; done; date >>notes; date >>/etc/installed';

/** Prints each pause of over 20 ms, in microseconds. */
const TICKER = `mkfifo /dev/shm/tick; exec 3<>/dev/shm/tick; last=\${EPOCHREALTIME/./}
  while read -t 0.01 <&3; now=\${EPOCHREALTIME/./}; do ((now - last < 20000)) || echo $((now - last)); last=$now; done`;

const diskUse = (folder) => Number.parseInt(execFileSync('du', ['-sk', folder]), 10);

async function deleteAll(box) {
  for (const { id } of await box.snapshots()) await box.deleteSnapshot(id);
}

async function heldStill(box, prepare, rounds) {
  const ticker = await box.spawn(TICKER);
  const pauses = [];
  for (let round = 0; round < rounds; round++) {
    await prepare();
    const { nextOffset: offset } = await ticker.logs();
    await box.snapshot();
    // The ticker prints a pause only once it runs again.
    await succeed(box, 'sleep 0.2');
    pauses.push(Math.max(...(await ticker.logs({ offset })).output.split('\n').map(Number)) / 1e3);
  }
  await ticker.kill();
  return median(pauses);
}

export async function snapshots(bench) {
  const supervisor = bench.supervisor();
  const box = supervisor.sandbox('snapshots');
  const fill = `head -c ${FILES_IN_A_FOLDER * FILE_BYTES} /dev/urandom | split -b ${FILE_BYTES} - folder-$n/x`;
  await succeed(box, `for n in $(seq ${bench.count(200)}); do mkdir folder-$n; ${fill}; done`);
  const { data, container } = await box.inspect();
  const store = join(bench.options().stateDir, 'snapshots');
  const [copy, client, rounds] = [join(bench.dir, 'copy'), bareClient(bench), bench.count(3, 1)];
  // A rollback gives the sandbox another folder.
  const source = join(bench.dir, 'source');
  execFileSync('cp', ['-a', join(data, 'workspace'), source]);
  const timed = (task, tidy) => () => {
    flush(bench.dir);
    return timeThenTidy(task, tidy);
  };
  const afterCopying = (task, tidy) =>
    timed(
      () => execFileSync('cp', ['-a', source, copy]) && task(),
      (made) => tidy(made).then(() => rmSync(copy, { recursive: true })),
    );

  const COMMIT = '`cp -a` and `commit`';
  const commit = () => bench.cli('commit', container);
  const contenders = {
    cli: afterCopying(commit, (image) => bench.cli('rmi', image)),
    ours: timed(
      () => box.snapshot(),
      () => deleteAll(box),
    ),
  };
  const first = await interleave(rounds, contenders, { warmUp: false });
  bench.compare('First snapshot of 500 MB in 20,000 files', COMMIT, first, 1.2);

  const { id } = await box.snapshot();
  const whole = diskUse(store);
  await succeed(box, EDIT);
  const next = await interleave(
    rounds,
    {
      ours: timed(
        () => box.snapshot(),
        () => succeed(box, EDIT),
      ),
    },
    { warmUp: false },
  );
  bench.compare('The next, after a few edits', COMMIT, { ...first, ...next }, 0.2);
  const share = (100 * (diskUse(store) - whole)) / rounds / whole;
  bench.report("Its share of the first one's disk", `${share.toFixed(1)}%`, '5%', share <= 5);

  const firstCommand = async (sandbox) => (await succeed(sandbox, 'test -s folder-1/xaa')) && sandbox;
  const { cli, rollback, fork } = await interleave(
    rounds,
    {
      cli: afterCopying(() => started(client), client.stop),
      rollback: timed(
        () => box.rollback(id).then(() => firstCommand(box)),
        () => supervisor.emptyTrash(),
      ),
      fork: timed(
        () => box.fork('twin', { from: id }).then(firstCommand),
        (twin) => twin.destroy(),
      ),
    },
    { warmUp: false },
  );
  bench.compare('Rollback, to its first result', '`cp -a` and a bare start', { cli, ours: rollback }, 1.3);
  bench.compare('First fork, to its first result', '`cp -a` and a bare start', { cli, ours: fork }, 1.3);

  // Elsewhere each would be a copy.
  if (bench.engine.name === 'docker') {
    const [before, forks] = [diskUse(bench.dir), [await box.fork('fork-0', { from: id }).then(firstCommand)]];
    const further = await interleave(
      bench.count(40, 5) - 1,
      {
        cli: timed(() => started(client), client.stop),
        ours: timed(
          () => box.fork(`fork-${forks.length}`, { from: id }).then(firstCommand),
          (twin) => forks.push(twin) && twin.stop(),
        ),
      },
      { warmUp: false },
    );
    bench.compare('A further fork, to its first result', 'A bare start', further, 1.3);
    const times = (diskUse(bench.dir) - before) / whole;
    bench.report(`The disk of ${forks.length} forks, to their snapshot's`, `${times.toFixed(2)}x`, '2x', times < 2);
    for (const twin of forks) await twin.destroy();
  }

  await box.snapshot();
  const later = await heldStill(box, () => succeed(box, `${EDIT}; rm -f /dev/shm/tick`), rounds);
  const atFirst = await heldStill(box, () => deleteAll(box), rounds);
  const pauses = `${atFirst.toFixed(0)} ms; ${later.toFixed(0)} ms`;
  bench.report('Held still for the first snapshot; for the next', pauses, '200 ms', later < 200);
  await supervisor.close();
}

/** It takes minutes, so it runs only when it is named. */
export async function manyFiles(bench) {
  const supervisor = bench.supervisor({ sandbox: { timeoutMs: Infinity } });
  const eachMs = [];
  for (const count of [bench.count(200_000, 20_000), bench.count(1_000_000, 100_000)]) {
    const box = supervisor.sandbox(`files-${count}`);
    const fill = `import os
for n in range(${count}):
  if n % 1000 == 0: os.mkdir(str(n // 1000))
  with open(f"{n // 1000}/{n}", "w") as file: file.write(str(n))`;
    await succeed(box, `python3 -c '${fill}'`);
    const [gauge, delay] = [memoryGauge(), monitorEventLoopDelay()];
    delay.enable();
    const roundTrip = async () => {
      await box.rollback((await box.snapshot()).id);
      await succeed(box, `test -s 0/0`);
    };
    const ms = await time(() => gauge.watch(roundTrip));
    delay.disable();
    eachMs.push(ms / count);
    const [what, stallMs] = [`A snapshot and a rollback of ${count.toLocaleString('en')} files`, delay.max / 1e6];
    bench.reportGrowth(`${what} (${(ms / 1000).toFixed(0)} s): the host's memory`, gauge);
    bench.report('Its longest stall of the event loop', `${stallMs.toFixed(0)} ms`, '100 ms', stallMs < 100);
    await box.destroy();
  }
  const growth = eachMs[1] / eachMs[0];
  bench.report('The time for each file, of the larger to the smaller', `${growth.toFixed(2)}x`, '1.2x', growth <= 1.2);
  await supervisor.close();
}
