import { once } from 'node:events';
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expectSize, interleave, MB, memoryGauge, time } from './measure.js';

/** Answers GET /N with N zeros. In Perl, which the default image has. */
const SERVER = `use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1:8000', Listen => 128);
my $zeros = "\\0" x 65536;
while (my $client = $server->accept) {
  my ($left) = <$client> =~ m{/(\\d+)};
  1 while <$client> =~ /\\S/;
  syswrite $client, "HTTP/1.0 200 OK\\r\\n\\r\\n";
  $left -= syswrite $client, $zeros, $left while $left;
}`;

async function drain(stream, size) {
  let seen = 0;
  await once(
    stream.on('data', (chunk) => (seen += chunk.length)),
    'end',
  );
  expectSize(seen, size);
}

export async function ports(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session', network: false } });
  const box = supervisor.sandbox('ports');
  await box.writeFile('server.pl', SERVER);
  await box.spawn('perl server.pl');
  await box.ports.wait(8000);
  const [{ url }, { container }] = [await box.ports.forward(8000), await box.inspect()];
  const fetchZeros = async (size, waitMs) => {
    const [response] = await once(get(`${url}/${size}`, { agent: false }), 'response');
    if (waitMs) await sleep(waitMs);
    await drain(response, size);
  };

  const [gauge, size] = [memoryGauge(), bench.count(1000, 10) * MB];
  const dd = ['dd', 'if=/dev/zero', 'bs=64K', `count=${size}`, 'iflag=count_bytes', 'status=none'];
  const bulk = await interleave(bench.count(3, 1), {
    cli: () => time(() => drain(bench.startClient(['exec', container, ...dd]).stdout, size)),
    ours: () => time(() => gauge.watch(() => fetchZeros(size))),
  });
  bench.compare(`${size / MB} MB through a forward`, 'The same through `exec`', bulk, 0.5);
  const requests = await interleave(bench.count(60), {
    cli: () => time(() => bench.cli('exec', container, 'true')),
    ours: () => time(() => fetchZeros(100)),
  });
  bench.compare('An HTTP request on a new connection', 'One `exec`', requests, 0.25);
  await gauge.watch(() => fetchZeros(size, bench.count(4000, 100)));
  bench.reportGrowth('Host memory under a forward, and with a slow reader', gauge);
  await supervisor.close();
}
