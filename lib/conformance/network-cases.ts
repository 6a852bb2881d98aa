import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { Sandbox } from '../contract/api.js';
import { HOST_ALIAS } from '../policy/egress.js';
import { enforcesRules } from '../policy/isolation.js';
import { type Cases, eventually, outputOf } from './trial.js';

/** Sends stdin to a port, by default of the sandbox's loopback, with one of two tools that most images have. */
const SEND = `send() {
  if command -v perl >/dev/null; then
    perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new($ARGV[0]) or exit 1; print $s <STDIN>; print <$s>' "\${2:-127.0.0.1}:$1"
  else busybox nc "\${2:-127.0.0.1}" "$1"; fi
}`;

function get(box: Sandbox, url: string, port = '${http_proxy##*:}'): Promise<string> {
  return outputOf(box, `${SEND}\nprintf 'GET ${url} HTTP/1.0\\r\\n\\r\\n' | send "${port}"`);
}

/** One that has routes, as a pod does, must not get to a server on this machine's addresses by them. */
async function assertShut(box: Sandbox): Promise<void> {
  if ((await outputOf(box, "sed -e 1d -e '/^lo[[:space:]]/d' /proc/net/route")) === '') return;
  const own = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses);
  let connections = 0;
  const server = createServer((_, response) => response.end()).on('connection', () => connections++);
  await once(server.listen(0, '0.0.0.0'), 'listening');
  try {
    const { port } = server.address() as AddressInfo;
    const tries = own
      .filter(({ family, address }) => family === 'IPv4' && !address.startsWith('127.'))
      .map(({ address }) => `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | send ${port} ${address} &`);
    await box.exec([SEND, ...tries, 'wait'].join('\n'), { timeoutMs: 3000 });
    assert.equal(connections, 0);
  } finally {
    server.close().closeAllConnections();
  }
}

export const networkCases: Cases = {
  async 'network rules: only what they allow is reached, by two holders and after sleep, or else they are refused'(
    trial,
  ) {
    if (!enforcesRules(trial.backend.capabilities)) {
      assert.throws(() => trial.box({ network: { allow: ['example.com'] } }), { code: 'UNSUPPORTED' });
      assert.deepEqual(await trial.containers(), []);
      return;
    }
    const server = createServer((request, response) => response.end(`key: ${request.headers['x-key']}`));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    try {
      const { port } = server.address() as AddressInfo;
      const host = `${HOST_ALIAS}:${port}`;
      const url = `http://${host}/`;
      const options = { retention: { sleepMs: 0 } };
      const first = trial.box({ network: { credentials: [{ host, header: 'x-key', value: 'one' }] } }, options);
      assert.match(await get(first, url), /^HTTP\/1.1 200 .*key: one$/s);
      assert.match(await get(first, 'http://refused.invalid/'), /^HTTP\/1.1 403 .*refused.invalid:80.*network.allow/);
      assert.equal(await get(first, '/', String(port)), '');
      await assertShut(first);

      const second = trial.box({ network: { allow: [host] } }, options);
      assert.match(await get(second, url), /key: undefined$/);
      await first.release();
      assert.match(await get(second, url), /key: undefined$/);
      await second.release();
      await eventually('it sleeps', async () => (await trial.runningCount()) === 0);
      assert.match(await get(first, url), /key: one$/);
    } finally {
      server.close().closeAllConnections();
    }
  },
};
