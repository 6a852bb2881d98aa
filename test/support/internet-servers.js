// internet-servers.js ADDRESS...: the servers of internet.js, until stdin ends.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer as createHttpServer, get } from 'node:http';
import { createServer } from 'node:net';
import { NAME_SERVER, PORT, PROXY, PUBLIC } from './internet.js';

const addresses = process.argv.slice(2);
const listening = [];

function datagrams(address, port, answer) {
  const socket = createSocket(address.includes(':') ? 'udp6' : 'udp4');
  socket.on('message', (message, from) => socket.send(answer(message), from.port, from.address));
  listening.push(socket.bind(port, address));
}

/** Every name has the public address, in IPv4 only. */
function resolve(query) {
  const reply = Buffer.from(query.subarray(0, query.indexOf(0, 12) + 5));
  const isAddress = reply.at(-3) === 1;
  reply.set([0x81, 0x80, 0, 1, 0, Number(isAddress), 0, 0, 0, 0], 2);
  return Buffer.concat([
    reply,
    Buffer.from(isAddress ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 1, 0, 4, ...PUBLIC[0].split('.')] : []),
  ]);
}

for (const address of addresses) {
  for (const port of [PORT, PORT + 1])
    listening.push(
      createServer((socket) =>
        socket
          .on('error', () => {})
          .resume()
          .end('hello\n'),
      ).listen(port, address),
    );
  datagrams(address, PORT, () => 'hello\n');
}
if (addresses.includes(NAME_SERVER)) {
  datagrams(NAME_SERVER, 53, resolve);
  const [host, port] = PROXY.split(':');
  // A site that only the proxy can reach.
  const site = createHttpServer((_, response) => response.end('through the proxy')).listen(80, '127.0.0.1');
  const proxy = createHttpServer((_, response) => get('http://127.0.0.1', (page) => page.pipe(response))).listen(
    port,
    host,
  );
  const web = createHttpServer((_, response) => response.end('on the web')).listen(80, PUBLIC[0]);
  listening.push(site, proxy, web);
}
await Promise.all(listening.map((server) => once(server, 'listening')));
console.log();
process.stdin.resume().on('end', process.exit);
