// Where the time of each operation with a target goes: the steps between its calls to the engine and the agent.
import { subscribe } from 'node:diagnostics_channel';
import { Wire } from '../../dist/link/wire/wire.js';
import { sandkeeper, started } from './contenders.js';
import { median, succeed } from './measure.js';

let marks;
const mark = (name) => marks && marks.at(-1)?.name !== name && marks.push({ name, at: performance.now() });

function traced(backend) {
  const trace =
    (name, part = backend) =>
    async (...args) => {
      mark(`${name} asked`);
      return part[name](...args).finally(() => mark(`${name} answered`));
    };
  return {
    ...backend,
    spares: { ...backend.spares, rename: trace('rename', backend.spares) },
    ...Object.fromEntries(['create', 'exec', 'find', 'list', 'remove'].map((name) => [name, trace(name)])),
  };
}

async function record(task) {
  marks = [];
  const cpu = process.cpuUsage();
  mark('call');
  await task();
  mark('result');
  const { user, system } = process.cpuUsage(cpu);
  const steps = marks.slice(1).map(({ name, at }, index) => ({ name, ms: at - marks[index].at }));
  marks = undefined;
  return { steps, cpuMs: (user + system) / 1000 };
}

/** `round(timed)` calls `timed` once, around the operation. Reports the medians of the commonest order of steps. */
async function breakDown(bench, operation, round) {
  const byOrder = new Map();
  for (let n = 0; n < bench.count(9); n++) {
    await round(async (task) => {
      const run = await record(task);
      const order = run.steps.map(({ name }) => name).join();
      byOrder.set(order, [...(byOrder.get(order) ?? []), run]);
    });
  }
  const [runs] = [...byOrder.values()].sort((a, b) => b.length - a.length);
  const typical = (read) => median(runs.map(read)).toFixed(1);
  const steps = runs[0].steps.map(({ name }, index) => `${name} ${typical((run) => run.steps[index].ms)}`);
  process.send({ profile: `- **${operation}** (host CPU ${typical(({ cpuMs }) => cpuMs)}): ${steps.join(', ')}.` });
}

export async function profile(bench) {
  subscribe('child_process', ({ process: child }) => {
    mark('client spawned');
    child.once('exit', () => mark('client ended'));
  });
  const { open } = Wire.prototype;
  Wire.prototype.open = function (name, ...rest) {
    mark(`${name} asked`);
    const call = open.call(this, name, ...rest);
    call.result.then(() => mark(`${name} answered`)).catch(() => {});
    return call;
  };
  const supervise = (options) => bench.supervisor({ ...options, backend: traced(bench.backend()) });

  const pooled = supervise({ pool: { size: 1 } });
  await breakDown(bench, 'From the pool', async (timed) => {
    await pooled.warm();
    await timed(() => started(sandkeeper(pooled)));
  });
  await pooled.close();

  const plain = supervise();
  const boxes = [await started(sandkeeper(plain))];
  await breakDown(bench, 'With no pool', (timed) => timed(async () => boxes.push(await started(sandkeeper(plain)))));
  for (let n = 0; n < bench.count(200); n++) await succeed(boxes[0], 'true');
  await breakDown(bench, 'Warm command', (timed) => timed(() => succeed(boxes[0], 'true')));
  await breakDown(bench, '`stop()`', (timed) => timed(() => boxes.pop().stop()));
  await plain.close();

  await bench.inAnotherProcess('attach');
  await breakDown(bench, 'Attach', async (timed) => {
    const supervisor = supervise();
    await timed(() => succeed(supervisor.sandbox('attach'), 'true'));
    await supervisor.close();
  });
}
