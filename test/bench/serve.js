// The server, in a process of its own, through E2B's JavaScript SDK.
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { javascriptSdk } from '../../fixtures/e2b.js';
import { startServer } from '../support/serve.js';
import { bareClient, started } from './contenders.js';
import { expectSize, interleave, MB, time, timeThenTidy } from './measure.js';
import { BARE_START } from './speed.js';

async function serving(bench, args, task) {
  const { profile, stateDir } = bench.options();
  const { name, namedBinary } = bench.engine;
  const own = [`--profile=${profile}`, `--state-dir=${stateDir}`, `--image=${bench.image}`, `--backend=${name}`];
  const server = await startServer([...own, ...(namedBinary ? [`--binary=${namedBinary}`] : []), ...args]);
  const create = () => javascriptSdk().Sandbox.create({ ...server.options, timeoutMs: 3_600_000 });
  await task(create, server).finally(() => server.stop());
}

export function serve(bench) {
  return serving(bench, ['--pool=1'], async (create) => {
    const bare = bareClient(bench);
    const spares = [`--filter=label=sandkeeper.profile=${bench.profile}`, '--filter=name=spare', '--quiet'];
    const first = (start, stop) => async () => {
      // A refill would slow whoever came next, and a spare is ready only a moment after it runs.
      while (!(await bench.cli('ps', ...spares))) await sleep(200);
      await sleep(bench.count(1500, 5000));
      return timeThenTidy(start, stop);
    };
    const starts = await interleave(bench.count(15), {
      cli: first(() => started(bare), bare.stop),
      ours: first(create, (sandbox) => sandbox.kill()),
    });
    bench.compare("E2B's `Sandbox.create()`, from the pool", BARE_START, starts, 0.15);

    const [id, sandbox] = [await started(bare), await create()];
    const ours = () => time(() => sandbox.commands.run('true'));
    for (let n = 0; n < bench.count(200); n++) await ours();
    const commands = await interleave(bench.count(60), { cli: () => time(() => bare.exec(id)), ours });
    bench.compare("E2B's `commands.run('true')`", 'One `exec`', commands, 0.15);
    await Promise.all([bare.stop(id), sandbox.kill()]);
  });
}

export function serveMany(bench) {
  // The SDK's own limit would leave no connection for the check.
  process.env.E2B_ENVD_RPC_CONNECTIONS = '400';
  return serving(bench, [], async (create, { url, apiKey }) => {
    const [count, queue] = [bench.count(100, 3), new PQueue({ concurrency: 4 })];
    const sandboxes = await queue.addAll(Array(count).fill(create));
    const open = (sandbox) => () => sandbox.commands.run('cat', { background: true, stdin: true, timeoutMs: 0 });
    const streams = await queue.addAll([...sandboxes, ...sandboxes].map(open));
    await queue.addAll(streams.map((stream) => () => stream.sendStdin('alive')));
    const metrics = await (await fetch(`${url}/metrics`, { headers: { 'x-api-key': apiKey } })).text();
    const megabytes = Number(/^process_resident_memory_bytes (\d+)/m.exec(metrics)[1]) / MB;
    const results = await queue.addAll(streams.map((stream) => () => stream.closeStdin().then(() => stream.wait())));
    expectSize(results.filter(({ stdout }) => stdout === 'alive').length, 2 * count);
    const operation = `The server's memory, with ${count} sandboxes and ${2 * count} streams`;
    bench.report(operation, `${megabytes.toFixed(0)} MB`, '300 MB', megabytes < 300);
    await queue.addAll(sandboxes.map((sandbox) => () => sandbox.kill()));
  });
}
