// As much of Docker's API as holding a sandbox takes. A container is the image's files in bare namespaces, running the
// real agent, with no shim, network or cgroup. Its parent asks for one at a time.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

const [socketPath, root] = process.argv.slice(2);
const INIT = fileURLToPath(new URL('init.sh', import.meta.url));
const STANDARD = { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', HOME: '/root' };

/** By name, which is also the id. */
const containers = new Map();
const execs = new Map();
let execCount = 0;

async function create({ name, labels, keeper, env: given, agentFolder }) {
  const env = { ...STANDARD, ...given, _SANDKEEPER_KEEPER: keeper };
  const namespaces = ['--mount', '--pid', '--net', '--fork', '--kill-child'];
  const child = spawn('unshare', [...namespaces, INIT, root, agentFolder], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const ended = once(child, 'exit').then(() => containers.delete(name));
  await once(child.stdout, 'data');
  child.stdout.destroy();
  const init = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8').trim();
  const inspected = { Id: name, Name: name, State: { Status: 'running' }, Config: { Labels: labels } };
  containers.set(name, { child, ended, init, env, inspected });
  process.send('created');
}

function listed(filters) {
  const has = ({ Config }, pair) => Config.Labels[pair.split('=')[0]] === pair.split('=')[1];
  const all = [...containers.values()].map(({ inspected }) => inspected);
  return all.filter((inspected) => filters.label.every((pair) => has(inspected, pair)));
}

async function answer(request) {
  const { pathname, searchParams } = new URL(request.url, 'http://engine');
  const [, , , name, action] = pathname.split('/');
  if (pathname === '/_ping') return [200, 'OK'];
  if (name === 'json') return [200, listed(JSON.parse(searchParams.get('filters')))];
  const container = containers.get(name);
  if (!container) return [404, { message: 'No such container' }];
  if (action === 'json') return [200, container.inspected];
  if (action === 'exec') {
    const Id = String(++execCount);
    const entry = ['--target', container.init, '--mount', '--pid', '--net', '--root', '--wd'];
    execs.set(Id, { args: [...entry, ...(await json(request)).Cmd], env: container.env });
    return [201, { Id }];
  }
  container.child.kill('SIGKILL');
  await container.ended;
  return [200, {}];
}

function startExec(request, socket) {
  const id = request.url.split('/')[3];
  const { args, env } = execs.get(id);
  const child = spawn('nsenter', args, { env, detached: true });
  execs.delete(id);
  socket.on('error', () => {}).write('HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n');
  socket.pipe(child.stdin.on('error', () => {}));
  for (const kind of [1, 2]) {
    child.stdio[kind].on('data', (bytes) => {
      const header = Buffer.from([kind, 0, 0, 0, 0, 0, 0, 0]);
      header.writeUInt32BE(bytes.length, 4);
      socket.write(Buffer.concat([header, bytes]));
    });
  }
  child.once('close', () => socket.end());
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request);
  response.writeHead(status, { 'api-version': '1.45' }).end(JSON.stringify(body));
});
server.on('upgrade', startExec).listen(socketPath, () => process.send('listening'));
process.on('message', create).on('disconnect', () => process.exit());
process.on('exit', () => {
  for (const { child } of containers.values()) child.kill('SIGKILL');
});
