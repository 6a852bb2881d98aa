// Starts `sandkeeper serve` in a process of its own, and leads E2B's SDKs to it.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { pythonWithSdks } from '../../fixtures/e2b.js';
import { variablesFor } from '../../fixtures/engines/api.js';
import { hostEnvironment } from './host-environment.js';

const COMMAND = fileURLToPath(new URL('../../dist/bundle/cli.js', import.meta.url));

const withoutProxy = (env) => Object.fromEntries(Object.entries(env).filter(([name]) => !/_proxy$/i.test(name)));

/**
 * `{ url, apiKey, options, variables, child, ended, stderr(), stop() }`. `options` are for the JavaScript SDKs, and
 * `variables` for any.
 */
export async function startServer(args, env = {}) {
  const child = spawn(process.execPath, [COMMAND, 'serve', '--json', '--port=0', ...args], {
    env: { ...withoutProxy(hostEnvironment()), ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let stderr = '';
  child.stderr.on('data', (bytes) => {
    stderr += bytes;
  });
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal }));
  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), ended.then(() => [])]);
  if (!line) throw new Error(`The server did not start: ${stderr}`);
  const { url, apiKey } = JSON.parse(line);
  return {
    ...{ url, apiKey, child, ended, stderr: () => stderr },
    options: { apiUrl: url, sandboxUrl: url, apiKey, requestTimeoutMs: 170_000 },
    variables: { E2B_API_URL: url, E2B_SANDBOX_URL: url, E2B_API_KEY: apiKey },
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return ended;
    },
  };
}

/** The same in a World on Docker, which kills it at its end. `config` is the content of `--config`. */
export async function serveIn(world, { args = [], config, env } = {}) {
  const { engine, profile, stateDir, dir } = world;
  const file = join(dir, 'serve.json');
  writeFileSync(file, JSON.stringify({ image: engine.images.bash, ...config }));
  const own = [`--profile=${profile}`, `--state-dir=${stateDir}`, `--config=${file}`];
  const server = await startServer([...own, ...args], { ...variablesFor(engine), ...env });
  world.adopt(server);
  return server;
}

/** Runs Python, with both SDKs and the server's variables, and resolves to what it prints. It rejects with the traceback. */
export function runPython(server, ...args) {
  const env = { ...withoutProxy(process.env), ...server.variables };
  return new Promise((resolve, reject) => {
    execFile(pythonWithSdks(), args, { env }, (error, stdout) => (error ? reject(error) : resolve(stdout)));
  });
}

/** One request as it is written, which `fetch` would not send: `{ status, headers, body }`. */
export async function ask({ url }, path, { body, ...options } = {}) {
  const sent = request(url, { path, agent: false, ...options }).end(body);
  const [response] = await once(sent, 'response');
  sent.on('error', () => {});
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}
