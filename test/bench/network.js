import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expectSize, interleave, MB, memoryGauge, succeed, time } from './measure.js';

/** Answers GET /N with N zeros, prints its port, and ends with its stdin. */
const SERVER = `const zeros = Buffer.alloc(1e6);
const server = require('node:http').createServer(async ({ url }, response) => {
  let left = Number(url.slice(1));
  for (response.setHeader('content-length', left); left > 0; left -= zeros.length)
    await new Promise((resolve) => response.write(zeros.subarray(0, left), resolve));
  response.end();
});
server.listen(0, process.argv[1], () => console.log(String(server.address().port)));
process.stdin.on('end', process.exit).resume();`;

async function serve(address, ...prefix) {
  const [file, ...args] = [...prefix, process.execPath, '--eval', SERVER, address];
  const child = spawn(file, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  return { port: Number((await once(child.stdout, 'data'))[0]), end: () => child.stdin.end() };
}

/** By curl's own clock. */
async function timeToFetch(box, host, size) {
  const { stdout } = await succeed(box, `curl -fsS -o /dev/null -w '%{size_download} %{time_total}' ${host}/${size}`);
  const [bytes, seconds] = stdout.split(' ').map(Number);
  expectSize(bytes, size);
  return seconds * 1000;
}

export async function network(bench) {
  const { enter, name } = bench.engine;
  if (!enter || name !== 'docker') return bench.report('Network rules', 'Not measured: it takes root, and Docker');
  const gateway = await bench.cli('network', 'inspect', 'bridge', '--format={{(index .IPAM.Config 0).Gateway}}');
  const servers = [await serve(gateway, enter), await serve('127.0.0.1')];
  const [onBridge, onHost] = [`${gateway}:${servers[0].port}`, `host.docker.internal:${servers[1].port}`];
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const [open, ruled] = [
    supervisor.sandbox('open', { network: true }),
    supervisor.sandbox('ruled', { network: { allow: [onHost] } }),
  ];
  const fenced = supervisor.sandbox('fenced', { allowPrivate: [onBridge] });
  await Promise.all([open.prewarm(), ruled.prewarm(), fenced.prewarm()]);

  const { container } = await open.inspect();
  const [gauge, size] = [memoryGauge(), bench.count(1000, 10) * MB];
  const bulk = await interleave(bench.count(3, 1), {
    cli: () => timeToFetch(open, onBridge, size),
    pipe: () => time(() => bench.shell(`exec -i ${container} sh -c 'head -c ${size} >/dev/null' </dev/zero`)),
    ours: () => gauge.watch(() => timeToFetch(ruled, onHost, size)),
  });
  bench.compare(`${size / MB} MB through network rules`, "The same over the engine's bridge", bulk, 3);
  bench.compare('The same', "As much into an `exec`'s stdin", { ...bulk, cli: bulk.pipe });
  const walled = await interleave(bench.count(9, 1), {
    cli: () => timeToFetch(open, onBridge, size),
    ours: () => timeToFetch(fenced, onBridge, size),
  });
  bench.compare(`${size / MB} MB under 'public'`, "The same over the engine's bridge", walled, 1.05);
  const { cli, ours, bridge } = await interleave(bench.count(60), {
    cli: () => time(() => bench.cli('exec', container, 'true')),
    bridge: () => timeToFetch(open, onBridge, 100),
    ours: () => timeToFetch(ruled, onHost, 100),
  });
  bench.compare('What the rules add to a request', 'One `exec`', { cli, ours: ours - bridge }, 0.25);
  bench.reportGrowth('Host memory under the proxy', gauge);
  for (const { end } of servers) end();
  await supervisor.close();
}
