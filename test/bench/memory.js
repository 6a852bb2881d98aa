import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { interleave, median, succeed, time } from './measure.js';

const MB = 1e6;

function settledHeap() {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** The private memory of this process's children, which are the engine's clients. */
function clientMemory() {
  const pids = readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').split(' ').filter(Boolean);
  const privateKb = (pid) =>
    Number(/Private_Dirty:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1] ?? 0);
  return pids.reduce((sum, pid) => sum + privateKb(pid) * 1024, 0);
}

export async function flood(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('flood');
  await succeed(box, 'true');
  globalThis.gc();
  const before = process.memoryUsage.rss();
  let [peak, seen] = [before, 0];
  const sampler = setInterval(() => (peak = Math.max(peak, process.memoryUsage.rss())), 10);
  await succeed(box, 'dd if=/dev/zero bs=1000000 count=1000 2>/dev/null', {
    onStdout: (text) => (seen += text.length),
  });
  clearInterval(sampler);
  const grown = (peak - before) / MB;
  bench.check('host memory while 1 GB is printed', `+${grown.toFixed(0)} MB, under 100`, seen === 1e9 && grown < 100);
  await supervisor.close();
}

export async function many(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const boxes = [];
  // The first use loads code, which is no sandbox's cost.
  await succeed(supervisor.sandbox('first'), 'true');
  await supervisor.sandbox('first').stop();
  const heapBefore = settledHeap();
  for (const count of [10, 100]) {
    while (boxes.length < count) {
      boxes.push(supervisor.sandbox(`many${boxes.length}`));
      await succeed(boxes.at(-1), 'true');
    }
    const samples = [];
    for (let n = 0; n < 1000; n++) samples.push(await time(() => succeed(boxes[n % count], 'true')));
    const [heap, clients] = [(settledHeap() - heapBefore) / count / MB, clientMemory() / count / MB];
    const each = `${heap.toFixed(2)} MB of heap and ${clients.toFixed(1)} MB of client each`;
    bench.print(`${count} held sandboxes`, `${median(samples).toFixed(1)} ms a command; ${each}`);
  }
  await supervisor.close();
}

export async function endurance(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('endurance');
  const census = `find / -xdev | wc -l; find /dev/.sandkeeper /tmp /run | wc -l; ls /proc/$PPID/fd | wc -l
    cat /proc/[0-9]*/status | awk '/^RssAnon/ { kb += $2 } END { print kb }'`;
  const after = async (commands) => {
    for (let n = 0; n < commands; n++)
      await succeed(box, n % 100 === 0 ? `export N=${n}; cat` : 'true', n % 100 ? {} : { stdin: 'x' });
    const [disk, tmpfs, descriptors, kb] = (await succeed(box, census)).stdout.split('\n').map(Number);
    const ours = { heap: settledHeap() / MB, descriptors: readdirSync('/proc/self/fd').length };
    return { files: disk + tmpfs, descriptors: descriptors + ours.descriptors, heap: ours.heap, sandbox: kb / 1000 };
  };
  const [early, late] = [await after(1000), await after(20_000)];
  const grown = (name) => late[name] - early[name];
  const text = `${grown('files')} files, ${grown('descriptors')} descriptors, ${grown('heap').toFixed(2)} MB of heap, ${grown('sandbox').toFixed(2)} MB in the sandbox`;
  bench.check(
    'growth over 20,000 commands',
    text,
    grown('files') <= 0 && grown('descriptors') <= 0 && grown('heap') < 1 && grown('sandbox') < 1,
  );
  await supervisor.close();
}

export async function importTime(bench) {
  const timeToImport = (specifier) => () => {
    const program = `const start = performance.now(); await import('${specifier}'); console.log(performance.now() - start)`;
    return Number(execFileSync(process.execPath, ['--input-type=module', '--eval', program], { encoding: 'utf8' }));
  };
  const { ours, execa } = await interleave(9, { ours: timeToImport('sandkeeper'), execa: timeToImport('execa') });
  bench.compare('import sandkeeper / import execa', ours, execa);
}
