import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { interleave, memoryGauge, time } from './measure.js';

function roundTrip({ stdin, stdout }) {
  return () =>
    time(() => {
      stdin.write('line\n');
      return once(stdout, 'data');
    });
}

export async function processes(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('processes');
  const ours = await box.start('cat');
  const bare = bench.startClient(['exec', '--interactive', (await box.inspect()).container, 'cat'], 'pipe');
  const times = await interleave(bench.count(2000), { cli: roundTrip(bare), ours: roundTrip(ours) });
  bench.compare("A line's round trip to a live process", 'A held `exec cat`', times, 1.2);
  bare.stdin.end();

  const { container } = await box.inspect();
  const starts = await interleave(bench.count(60), {
    cli: () => time(() => bench.cli('exec', container, 'true')),
    async ours() {
      let process;
      const ms = await time(async () => (process = await box.start('cat')));
      await process.kill();
      return ms;
    },
  });
  bench.compare('Starting a live process', 'One `exec`', starts, 0.05);

  const gauge = memoryGauge();
  await gauge.watch(async () => {
    const { stdout } = await box.start(`head -c ${bench.count(1000, 10)}MB /dev/zero`);
    await sleep(bench.count(4000, 100));
    await once(stdout.resume(), 'end');
  });
  bench.reportGrowth('Host memory under a process that floods a slow reader', gauge);
  await supervisor.close();
}
