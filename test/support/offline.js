// Real hosts look for updates and may report their use, so they run in a network that has only its own loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { scriptedModel } from './scripted-model.js';

const THIS_FILE = fileURLToPath(import.meta.url);
const MODEL_PORT = 8000;
export const MODEL_URL = `http://127.0.0.1:${MODEL_PORT}/v1`;
export const LAST_WORDS = 'All done.';

/** The file and arguments that run a command there. It keeps their pid. */
export const offline = (...command) => [
  'unshare',
  ['--net', 'sh', '-c', 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', '-', ...command],
];

/** The same, beside a scripted model. That prints one line, `{ code, printed, results }`, when the command has ended. */
export const offlineWithModel = (steps, ...command) =>
  offline(process.execPath, THIS_FILE, JSON.stringify(steps), ...command);

if (process.argv[1] === THIS_FILE) {
  const [steps, file, ...args] = process.argv.slice(2);
  const results = [];
  const server = createServer(scriptedModel(JSON.parse(steps), LAST_WORDS, results)).listen(MODEL_PORT, '127.0.0.1');
  await once(server, 'listening');
  const host = spawn('setpriv', ['--pdeathsig=KILL', file, ...args], { stdio: ['ignore', 'pipe', 'pipe'] });
  let printed = '';
  for (const stream of [host.stdout, host.stderr]) stream.on('data', (text) => (printed += text));
  const [code] = await once(host, 'close');
  console.log(JSON.stringify({ code, printed, results }));
  server.close().closeAllConnections();
}
