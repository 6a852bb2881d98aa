import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expectSize, MB, memoryGauge, succeed } from './measure.js';

function settledHeap() {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

export async function flood(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('flood');
  const megabytes = bench.count(1000, 10);
  await succeed(box, 'true');
  const gauge = memoryGauge();
  let seen = 0;
  const onStdout = (text) => (seen += text.length);
  await gauge.watch(() => succeed(box, `dd if=/dev/zero bs=1000000 count=${megabytes} 2>/dev/null`, { onStdout }));
  expectSize(seen, megabytes * MB);
  bench.reportGrowth(`Host memory while ${megabytes} MB is printed`, gauge);
  await supervisor.close();
}

/** The private memory and the CPU time of the agent's processes, as this machine's /proc has them. */
function agentUsage(pids) {
  const sum = (read) => pids.reduce((total, pid) => total + read(`/proc/${pid}`), 0);
  const privateKb = (folder) => Number(/^RssAnon:\s+(\d+)/m.exec(readFileSync(`${folder}/status`, 'utf8'))[1]);
  const nanoseconds = (folder) =>
    readdirSync(`${folder}/task`).reduce(
      (total, task) => total + Number.parseInt(readFileSync(`${folder}/task/${task}/schedstat`, 'utf8'), 10),
      0,
    );
  return { megabytes: sum(privateKb) / 1000, cpuMs: sum(nanoseconds) / 1e6 };
}

export async function idle(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('idle');
  for (let n = 0; n < bench.count(1000, 20); n++) await succeed(box, 'true');
  const top = await bench.cli('container', 'inspect', '--format={{.State.Pid}}', (await box.inspect()).container);
  const childrenOf = (pid) =>
    readdirSync(`/proc/${pid}/task`).flatMap(
      (task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
    );
  const [keeper] = childrenOf(String(top).trim());
  const pids = [keeper, ...childrenOf(keeper)];
  await sleep(bench.count(5000, 100));
  const [before, seconds] = [agentUsage(pids), bench.count(30, 1)];
  await sleep(seconds * 1000);
  const { megabytes, cpuMs } = agentUsage(pids);
  const share = (cpuMs - before.cpuMs) / (seconds * 1000);
  const text = `${megabytes.toFixed(1)} MB, and ${(cpuMs - before.cpuMs).toFixed(2)} ms of CPU in ${seconds} s`;
  bench.report("An idle agent's two processes", text, '8 MB, and no CPU', megabytes <= 8 && share < 0.0001);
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
  const commands = bench.count(5000, 20);
  const [early, late] = [await after(bench.count(1000, 20)), await after(commands)];
  const grown = (name) => late[name] - early[name];
  const text = `${grown('files')} files, ${grown('descriptors')} descriptors, ${grown('heap').toFixed(2)} MB of heap, ${grown('sandbox').toFixed(2)} MB in the sandbox`;
  bench.report(
    `Growth over ${commands} commands`,
    text,
    'None, and 1 MB',
    grown('files') <= 0 && grown('descriptors') <= 0 && grown('heap') < 1 && grown('sandbox') < 1,
  );
  await supervisor.close();
}
