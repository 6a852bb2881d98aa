// An "internet" and a "LAN" for one engine: a network namespace of the test's own, joined to the engine's by a veth.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

export const PUBLIC = ['203.0.113.7', '2001:db8:7::7'];
/** A LAN in each version, a shared range, and a link-local address that is no metadata service's. */
export const PRIVATE = ['192.168.77.7', 'fd77::7', '100.77.0.7', '169.254.77.7'];
/** The engine's machine, which has a public address too. */
export const HOST = ['192.168.77.1', '198.51.100.1'];
export const NAME_SERVER = '192.168.77.53';
export const PROXY = '192.168.77.7:3128';
/** TCP and UDP answer `hello` there, on every address. */
export const PORT = 8007;

const SERVERS = fileURLToPath(new URL('internet-servers.js', import.meta.url));
const THERE = [...PUBLIC, ...PRIVATE, NAME_SERVER];
const isSix = (address) => address.includes(':');

function ip(enter, lines) {
  execFileSync(enter[0], [...enter.slice(1), 'ip', '-batch', '-'], { input: lines.join('\n') });
}

/** `enter` runs a program in the engine's network. Only one test at a time may have it. Resolves to the function that ends it. */
export async function connectInternet(enter) {
  const stdio = ['pipe', 'pipe', 'inherit'];
  const start = (...command) => spawn(command[0], command.slice(1), { stdio });
  const far = start(
    'unshare',
    '--net',
    'sh',
    '-c',
    'echo; read -r _; exec "$@"',
    '-',
    process.execPath,
    SERVERS,
    ...THERE,
  );
  await once(far.stdout, 'data');
  ip(
    [enter],
    [
      `link add outside type veth peer name eth0 netns ${far.pid}`,
      ...HOST.map((address, at) => `address add ${address}/${at ? 32 : 24} dev outside`),
      'address add fd77::1/64 dev outside nodad',
      'link set outside up',
      ...[PUBLIC[0], ...PRIVATE.slice(2)].map((address) => `route add ${address} via ${PRIVATE[0]}`),
      `route add ${PUBLIC[1]} via ${PRIVATE[1]}`,
    ],
  );
  ip(
    ['nsenter', `--target=${far.pid}`, '--net'],
    [
      ...THERE.map((address) => `address add ${address}/${isSix(address) ? '64 nodad' : 24} dev eth0`),
      'link set lo up',
      'link set eth0 up',
      `route add default via ${HOST[0]}`,
      'route add default via fd77::1',
    ],
  );
  far.stdin.write('\n');
  const near = start(enter, process.execPath, SERVERS, ...HOST);
  await Promise.all([once(far.stdout, 'data'), once(near.stdout, 'data')]);
  return async () => {
    ip([enter], ['link delete outside']);
    for (const child of [far, near]) child.stdin.end();
    await Promise.all([once(far, 'close'), once(near, 'close')]);
  };
}

/** Shell code for bash that prints those of these addresses which answer. */
export const reaching = (addresses, protocol = 'tcp', port = PORT) =>
  `for address in ${addresses.join(' ')}; do
    (exec 3<>/dev/${protocol}/$address/${port} && echo >&3 && [ "$(timeout 20 head -c 5 <&3)" = hello ] && echo $address) 2>/dev/null
  done; true`;
