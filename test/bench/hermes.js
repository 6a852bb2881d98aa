import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { hermesHome, python } from '../hermes/plugin/hermes.js';
import { offline } from '../support/offline.js';

export async function hermes(bench) {
  const { dir, profile, engine, image } = bench;
  const { env } = hermesHome(dir, profile, engine, { docker_image: image });
  const [program, ...args] = [...python('timing.py'), image, String(bench.count(100, 10))];
  const { stdout } = await promisify(execFile)(...(engine.private ? offline(program, ...args) : [program, args]), {
    env: { ...env, ...(engine.namedBinary && { HERMES_DOCKER_BINARY: engine.namedBinary }) },
  });
  bench.compare('A command through the hermes plug-in', "hermes' Docker backend", JSON.parse(stdout), 0.15);
}
