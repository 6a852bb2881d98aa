import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { quote } from '../util/quote.js';
import type { Cases } from './trial.js';

const PERL_ECHO = `$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 5, ReuseAddr => 1);
while ($client = $server->accept) { print $client $bytes while sysread $client, $bytes, 65536 }`;

/** Most images have one of these two tools. */
const echoServer = (port: number): string =>
  `if command -v perl; then exec perl -MIO::Socket::INET -e ${quote(PERL_ECHO)} ${port}; else exec busybox nc -ll -p ${port} -e cat; fi`;

async function checkEcho(socket: Duplex): Promise<void> {
  const sent = randomBytes(300_000);
  let echoed = Buffer.alloc(0);
  socket.write(sent);
  for await (const chunk of socket) {
    echoed = Buffer.concat([echoed, chunk]);
    if (echoed.length >= sent.length) break;
  }
  assert.ok(echoed.equals(sent));
}

export const portCases: Cases = {
  async 'reaches a port of the sandbox, by a connection and by a forward, until stop()'(trial) {
    const box = trial.box();
    // Without isolation it is a port of the host, which other runs share.
    const port = 20_000 + (randomBytes(2).readUInt16BE() % 10_000);
    await assert.rejects(box.ports.connect(port), { code: 'PORT_ERROR' });

    // With neither, there is nothing to make a server of.
    if ((await box.exec('command -v perl || command -v busybox')).stdout === '') return;
    await box.spawn(echoServer(port));
    await box.ports.wait(port);
    await checkEcho(await box.ports.connect(port));
    const forward = await box.ports.forward(port);
    await checkEcho(connect(forward.port, '127.0.0.1'));
    await box.stop();
    await assert.rejects(once(connect(forward.port, '127.0.0.1'), 'connect'), { code: 'ECONNREFUSED' });
  },
};
