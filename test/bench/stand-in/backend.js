import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { createBackend } from '../../../dist/backends/docker/index.js';

/** The Docker backend on the stand-in's API. Only `create` is replaced, since that takes Docker's client. */
export async function startStandIn(bench) {
  const [root, socket, archive] = ['root', 'engine.sock', 'root.tar'].map((name) => join(bench.dir, name));
  const id = await bench.cli('create', bench.image, 'true');
  await bench.cli('export', `--output=${archive}`, id).finally(() => bench.cli('rm', id));
  mkdirSync(root);
  execFileSync('tar', ['-C', root, '-xf', archive]);

  const engine = fork(new URL('engine.js', import.meta.url), [socket, root]);
  const ended = once(engine, 'exit');
  await once(engine, 'message');
  const real = createBackend('docker', [bench.engine.client], {}, { DOCKER_HOST: `unix://${socket}` });
  const create = async ({ name, labels, keeper, env, agentFolder }, signal) => {
    engine.send({ name, labels, keeper, env, agentFolder });
    await once(engine, 'message', { signal });
    return real.find(name, signal);
  };
  const stop = () => {
    engine.disconnect();
    return ended;
  };
  return { backend: { ...real, create, walls: undefined }, pid: engine.pid, stop };
}
