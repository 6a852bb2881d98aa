import { execFileSync } from 'node:child_process';
import { releaseFolder } from '../upgrade/release.js';
import { bareClient, contenders, sandkeeper, started } from './contenders.js';
import { interleave, p99, succeed, time, timeThenTidy } from './measure.js';

const FIFTY_MB = 'dd if=/dev/zero bs=1000000 count=50 2>/dev/null';
export const BARE_START = '`run -d` and one `exec`';

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));

export async function pool(bench) {
  let taken = 0;
  const onEvent = ({ type, reason }) => type === 'created' && reason.includes('spare') && taken++;
  const supervisor = bench.supervisor({ pool: { size: 1 }, onEvent });
  const first = (contender) => async () => {
    // A refill in the background would slow whoever came next.
    await supervisor.warm();
    return timeThenTidy(() => started(contender), contender.stop);
  };
  const rounds = bench.count(15);
  const times = await interleave(rounds, { cli: first(bareClient(bench)), ours: first(sandkeeper(supervisor)) });
  await supervisor.close();
  if (taken <= rounds) throw new Error(`Only ${taken} keys took a spare.`);
  bench.compare('First command of a new key, from the pool', BARE_START, times, 0.04);
}

export async function coldAndStop(bench) {
  const supervisor = bench.supervisor();
  const all = await contenders(bench, supervisor);
  const handles = mapValues(all, () => []);
  const timed = (task) =>
    interleave(
      bench.count(20),
      mapValues(
        all,
        (...args) =>
          () =>
            time(() => task(...args)),
      ),
    );
  const cold = await timed(async (contender, name) => handles[name].push(await started(contender)));
  bench.compare('The same with no pool', BARE_START, cold, 1.05);
  bench.compare('`stop()`', '`rm -f`', await timed((contender, name) => contender.stop(handles[name].pop())), 1.05);
  await supervisor.close();
}

export async function warm(bench) {
  const supervisor = bench.supervisor();
  const all = await contenders(bench, supervisor);
  const handles = {};
  for (const [name, contender] of Object.entries(all)) handles[name] = await started(contender);
  const commands = mapValues(all, (contender, name) => () => time(() => contender.exec(handles[name])));
  await succeed(handles.ours, 'export STATE=kept; cd /tmp');
  for (let n = 0; n < bench.count(200); n++) await commands.ours();
  bench.compare('Warm command, state kept', 'One `exec`', await interleave(bench.count(60), commands), 0.03);

  const output = await interleave(bench.count(7, 1), {
    cli: () => time(() => bench.cli('exec', handles.cli, 'sh', '-c', FIFTY_MB)),
    ours: () => time(() => succeed(handles.ours, FIFTY_MB)),
  });
  bench.compare('50 MB of output', 'The same through `exec`', output, 1.3);
  await Promise.all(Object.entries(all).map(([name, contender]) => contender.stop(handles[name])));
  await supervisor.close();
}

export async function attach(bench) {
  await bench.inAnotherProcess('attach');
  const client = bareClient(bench);
  const bare = await client.start();
  const { fresh, ...times } = await interleave(bench.count(25), {
    cli: () => time(() => client.exec(bare)),
    async ours() {
      const supervisor = bench.supervisor();
      return time(() => succeed(supervisor.sandbox('attach'), 'true')).finally(() => supervisor.close());
    },
    fresh: () => bench.inAnotherProcess('attach'),
  });
  bench.compare("Attach to another process's sandbox", 'One `exec`', times, 1);
  bench.compare("The same as a process's very first call", 'One `exec`', { ...times, ours: fresh });
  await client.stop(bare);
}

export async function burst(bench) {
  const supervisor = bench.supervisor();
  const size = bench.count(50, 3);
  const slowest = {};
  for (const [name, contender] of Object.entries(await contenders(bench, supervisor))) {
    await contender.stop(await started(contender));
    const handles = [];
    const one = () => time(async () => handles.push(await started(contender)));
    slowest[name] = p99(await Promise.all(Array.from({ length: size }, one)));
    await Promise.all(handles.map(contender.stop));
  }
  bench.compare(`p99 in a burst of ${size} new keys (one round)`, `${size} bare starts at once`, slowest);
  await supervisor.close();
}

export async function importing(bench) {
  const memory = {};
  const timeToImport = (specifier, cwd) => () => {
    const program = `const [start, rss] = [performance.now(), process.memoryUsage.rss()];
      await import('${specifier}');
      console.log(JSON.stringify([performance.now() - start, process.memoryUsage.rss() - rss]))`;
    const [ms, bytes] = JSON.parse(execFileSync(process.execPath, ['--input-type=module', '--eval', program], { cwd }));
    if (!cwd) memory[specifier] = bytes;
    return ms;
  };
  const times = await interleave(bench.count(15, 1), {
    ours: timeToImport('sandkeeper'),
    cli: timeToImport('sandkeeper', releaseFolder('0.2.0')),
    dockerode: timeToImport('dockerode'),
    Testcontainers: timeToImport('testcontainers'),
  });
  bench.compare(`Importing the package (${(memory.sandkeeper / 1e6).toFixed(0)} MB)`, 'Importing 0.2.0', times, 0.5);
}
