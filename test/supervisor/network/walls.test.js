// The default network, against hosts that the test makes. Each engine's cases run one after another, since they share those.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { restartDocker, startEngine, stopEngine } from '../../../fixtures/engines/engines.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { imageWith, printed, warningsOf } from '../../support/inside.js';
import { connectInternet, HOST, NAME_SERVER, PORT, PRIVATE, PROXY, PUBLIC, reaching } from '../../support/internet.js';
import { GRANTS_NOTHING, NO_HOST_PROXY } from '../../support/network.js';
import { allEngines, failureOf, mainEngine, World } from '../../support/world.js';

requirePrograms({ nft: 'nftables' });

const lines = (text) => text.split('\n').filter(Boolean);
const onlyFour = (addresses) => addresses.filter((address) => !address.includes(':'));
const EVERYWHERE = [...PUBLIC, ...PRIVATE, HOST[0]];
const OWN_ADDRESSES = 'ip -o address show scope global | awk \'{ sub("/.*", "", $4); print $4 }\'';
const SERVE = `nc -ll -p ${PORT} -e echo hello`;

function useInternet(engineOf) {
  let end;
  beforeAll(async () => {
    end = await connectInternet(engineOf().enter);
  });
  afterAll(() => end?.());
}

const reached = async (box, addresses, protocol, port) =>
  lines(await printed(box, reaching(addresses, protocol, port)));

/** What a host program says. It runs in the engine's network, as a real one does. */
async function besideEngine(world, body, options) {
  const source = world.hostSource(`${body}; await supervisor.close();`, { hostEnv: NO_HOST_PROXY, ...options });
  const host = world.start(world.engine.enter, [process.execPath, '--input-type=module', '-e', source]);
  expect(await host.ended, host.stderr).toMatchObject({ code: 0 });
  return host.said;
}

describe.each(allEngines.slice(1))('on $id', (engine) => {
  useInternet(() => engine);
  beforeAll(() => {
    if (engine.id !== 'docker-rootless') return;
    // The tests' engines touch no firewall, and slirp4netns has no way back to the bridge.
    const rules =
      'table ip outside { chain out { type nat hook postrouting priority 100; oifname "tap0" masquerade; }; }';
    const daemon = readFileSync(join(engine.dir, 'engine.pid'), 'utf8').trim();
    execFileSync('nsenter', [`--target=${daemon}`, '--net', 'nft', rules]);
  });

  test('with no options only the public internet is reached, before and after a sleep', async () => {
    const world = new World(engine);
    const places = [...onlyFour(EVERYWHERE), 'site.test'];
    // With slirp4netns every container has the same address, and no way to another.
    const neighbour = engine.id === 'podman-rootless' ? [] : ['$NEIGHBOUR'];
    const [control, ...scripts] = [places, [...places, PRIVATE[1], ...neighbour]].map((all) => reaching(all));
    scripts.push(reaching(onlyFour(EVERYWHERE), 'udp'), reaching([HOST[0]]));
    const body = `const engine = backend(${JSON.stringify({ binary: engine.binary, extraArgs: [`--dns=${NAME_SERVER}`] })});
      const own = makeSupervisor({ backend: engine, retention: { sleepMs: 0 } });
      const [box, open] = [own.sandbox('key'), own.sandbox('open', { network: true, lifetime: 'session' })];
      await open.spawn('${SERVE}');
      await open.ports.wait(${PORT});
      const env = { NEIGHBOUR: (await open.exec(${JSON.stringify(OWN_ADDRESSES)})).stdout.split('\\n')[0] };
      const results = [await open.exec(${JSON.stringify(control)})];
      for (const isAsleep of [false, true]) {
        if (isAsleep) await box.release();
        while (isAsleep && (await box.inspect()).state === 'running') await new Promise((resolve) => setTimeout(resolve, 500));
        for (const script of ${JSON.stringify(scripts)}) results.push(await box.exec(script, { env }));
      }
      await own.close();
      return results;`;
    const [open, ...walled] = await world.inHost(body);
    expect(lines(open.stdout)).toEqual(places);
    const expected = [
      { stdout: `${PUBLIC[0]}\nsite.test\n`, recreated: false },
      { stdout: `${PUBLIC[0]}\n` },
      { stdout: '', refused: [{ host: HOST[0], port: PORT }] },
    ];
    expect(walled).toMatchObject([...expected, ...expected]);
  });
});

describe('on a Docker with IPv6 and a private resolver', () => {
  let engine;
  beforeAll(() => {
    const prepare = (dir) => {
      const path = join(dir, 'daemon.json');
      // Its own range is public in both versions, so only being the sandbox's own link closes it.
      const ours = { ipv6: true, 'fixed-cidr-v6': '2001:db8:1::/64', bip: '192.0.2.1/24', dns: [NAME_SERVER] };
      writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), ...ours }));
    };
    engine = startEngine(mainEngine.id, { containerdStore: false, prepare });
  });
  afterAll(() => engine && stopEngine(engine));
  useInternet(() => engine);

  test('the internet is reached by TCP and UDP; the host, the LAN and other sandboxes are not, in either version', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor();
    const [box, open] = [supervisor.sandbox('key'), supervisor.sandbox('open', { network: true })];
    await open.spawn(SERVE);
    await open.ports.wait(PORT);
    const neighbour = lines(await printed(open, OWN_ADDRESSES));
    expect(neighbour).toHaveLength(2);
    const other = supervisor.sandbox('other', { network: true });
    await expect.poll(() => reached(other, [...EVERYWHERE, ...neighbour])).toEqual([...EVERYWHERE, ...neighbour]);
    expect(await reached(other, EVERYWHERE, 'udp')).toEqual(EVERYWHERE);

    expect(await reached(box, [...EVERYWHERE, ...neighbour, 'site.test'])).toEqual([...PUBLIC, 'site.test']);
    expect(await reached(box, EVERYWHERE, 'udp')).toEqual(PUBLIC);
    expect(await reached(box, [NAME_SERVER])).toEqual([]);
    expect(warningsOf(world)).toEqual([]);

    const { refused } = await box.exec(reaching([PUBLIC[0], PRIVATE[1], PRIVATE[1]]));
    const reason = `[fd77::7]:${PORT} is not on the public internet, so allowPrivate must name it`;
    expect(refused).toEqual([{ host: PRIVATE[1], port: PORT, reason }]);
    expect((await box.exec('true')).refused).toEqual([]);
    expect(world.eventsOf('denied')).toContainEqual(expect.objectContaining({ key: 'key', host: HOST[0], port: PORT }));
  });

  test("the metadata services' addresses are in the rules, which root in the sandbox can't change", async () => {
    const world = new World(engine);
    const box = world.box({ image: imageWith(world, { programs: ['nft'] }) });
    expect(await box.exec('nft flush ruleset')).toMatchObject({ exitCode: 1, stderr: /not permitted/ });
    expect((await box.exec('ip route add default dev lo table 9')).stderr).toMatch(/not permitted/);
    expect((await box.exec('echo {} | /dev/.sandkeeper-host/gate fence')).stderr).toMatch(/not permitted/);
    const pid = world.cli('inspect', '--format={{.State.Pid}}', world.containers()[0].id);
    const rules = execFileSync('nsenter', [`--target=${pid}`, '--net', 'nft', 'list', 'ruleset'], { encoding: 'utf8' });
    // Those of AWS, Google and Azure; Alibaba; Oracle; Azure's other one; AWS' in IPv6; and the first through NAT64.
    const ranges = [
      '169.254.0.0/16',
      '100.64.0.0/10',
      '192.0.0.0/24',
      '168.63.129.16',
      '8000::/1',
      '64:ff9b::a9fe:0/112',
    ];
    for (const range of ranges) expect(rules).toContain(`daddr ${range} goto refused`);
  });

  test('it holds for a spare, a job with no holder, a restart behind our back, and a restart of the engine', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor({ pool: { size: 1 } });
    await supervisor.warm();
    const box = supervisor.sandbox('key');
    await box.spawn(`until [ -e go ]; do sleep 0.05; done; { ${reaching(EVERYWHERE)}; } >draft; mv draft reached`);
    expect(world.eventsOf('created')[0].reason).toMatch('spare');
    const { container } = await box.inspect();
    await box.release();
    const inside = (script) => world.cli('exec', '--workdir=/workspace', container, 'sh', '-c', script);
    expect(lines(inside('touch go; until [ -e reached ]; do sleep 0.05; done; cat reached'))).toEqual(PUBLIC);

    // The sandbox's shell is the first thing of its own that runs at a start.
    const spy = `#!/bin/bash\n{ ${reaching(onlyFour(EVERYWHERE))}; } >>/workspace/spied\nexec bash --posix "$@"`;
    await printed(box, 'rm /bin/sh; cat >/bin/sh; chmod +x /bin/sh', { stdin: spy });
    world.cli('restart', container);
    await expect.poll(() => reached(box, EVERYWHERE).catch(() => [])).toEqual(PUBLIC);
    restartDocker(engine);
    await expect.poll(() => reached(box, EVERYWHERE).catch(() => [])).toEqual(PUBLIC);
    expect(await printed(box, 'sort -u /workspace/spied')).toBe(PUBLIC[0]);
    expect((await box.inspect()).container).toBe(container);
  });

  test("allowPrivate opens a mirror, a range or the host's service, and no more", async () => {
    const world = new World(engine);
    const allowPrivate = [`${PRIVATE[0]}:${PORT}`, '100.64.0.0/10', 'fd77::/64', `host.docker.internal:${PORT}`];
    const box = world.box({ allowPrivate }, { retention: { sleepMs: 0 } });
    await box.prewarm();
    await box.release();
    await expect.poll(() => world.states()).toEqual(['exited']);
    await expect.poll(() => reached(box, EVERYWHERE)).toEqual([...PUBLIC, ...PRIVATE.slice(0, 3)]);
    expect(await reached(box, PRIVATE, 'tcp', PORT + 1)).toEqual(PRIVATE.slice(1, 3));
    // Nothing listens on the bridge's own address, so the host itself refuses.
    expect((await box.exec(reaching(['host.docker.internal']))).refused).toEqual([]);
    expect((await box.exec(reaching(['host.docker.internal'], 'tcp', PORT + 1))).refused).toHaveLength(1);
    for (const other of [{}, { network: true }])
      expect(await failureOf(world.box(other).exec('true'))).toMatchObject({ code: 'SPEC_CONFLICT' });
  });

  test("a name in allowPrivate is the host's to look up, and the host's public address is closed", async () => {
    const script = JSON.stringify(reaching([...onlyFour(EVERYWHERE), HOST[1]]));
    const body = `(await import('node:dns')).promises.lookup = async (name) => name === 'mirror.test' && [{ address: '${PRIVATE[2]}', family: 4 }];
      for (const network of [true, undefined]) say((await supervisor.sandbox(String(network), { network }).exec(${script})).stdout)`;
    const [open, walled] = await besideEngine(new World(engine), body, { sandbox: { allowPrivate: ['mirror.test'] } });
    expect(lines(open)).toContain(HOST[1]);
    expect(lines(walled)).toEqual([PUBLIC[0], PRIVATE[2]]);
  });

  test.each(['env', 'forwardEnv'])(
    "a company's proxy at a private address needs only its variable in %s",
    async (option) => {
      const world = new World(engine);
      const proxy = { http_proxy: `http://name:secret@${PROXY}` };
      const box = world.box(option === 'env' ? { env: proxy } : { forwardEnv: ['http_proxy'] }, { hostEnv: proxy });
      expect(await printed(box, 'busybox wget -q -O- http://site.test/')).toBe('through the proxy');
      expect(await reached(box, [PRIVATE[0]])).toEqual([]);
      expect(JSON.stringify(world.containers())).not.toContain(PRIVATE[0]);
    },
  );

  test('a published port is answered, and opens nothing the other way', async () => {
    const world = new World(engine);
    const box = world.box({}, { backend: world.backend({ extraArgs: ['-p', `127.0.0.1:8090:${PORT}`] }) });
    await box.spawn(SERVE);
    await box.ports.wait(PORT);
    expect(String(execFileSync(engine.enter, ['bash', '-c', reaching(['127.0.0.1'], 'tcp', 8090)]))).toBe(
      '127.0.0.1\n',
    );
    expect(await reached(box, onlyFour(EVERYWHERE))).toEqual([PUBLIC[0]]);
  });

  test('an engine that refuses a privileged exec gets its fence from a helper', async () => {
    const world = new World(engine);
    const binary = world.faultyBinary('case "$*" in *--privileged*) exit 1 ;; esac');
    const { stdout, refused } = await world
      .box({}, { backend: world.backend({ binary }) })
      .exec(reaching([PUBLIC[0], HOST[0]]));
    expect([lines(stdout), refused.length, warningsOf(world)]).toEqual([[PUBLIC[0]], 1, []]);
  });

  test.each([
    ['under gVisor', { extraArgs: ['--runtime=runsc'] }],
    ['on an engine that grants no privilege', { fault: GRANTS_NOTHING }],
  ])("%s, the host's proxy gives the same policy, and says so", async (_, { extraArgs, fault }) => {
    const world = new World(engine);
    const binary = world.faultyBinary(fault ?? '');
    const direct = `unset http_proxy; busybox wget -q -O- http://site.test/; echo; ${reaching(EVERYWHERE)}`;
    const asked = [PUBLIC[0], ...EVERYWHERE.slice(2), HOST[1], 'host.docker.internal'].map((host) =>
      host.includes(':') ? `[${host}]` : host,
    );
    const proxied = `for host in ${asked.join(' ')}; do
      (set -f; exec 3<>/dev/tcp/127.0.0.1/13128; printf "CONNECT $host:${PORT} HTTP/1.1\\r\\n\\r\\n" >&3; read -r _ status _ <&3; echo $status); done`;
    const body = `const dns = (await import('node:dns')).default;
      dns.lookup = (name, options, done) => done(null, [{ address: '${PUBLIC[0]}', family: 4 }]);
      const box = makeSupervisor({ backend: backend(${JSON.stringify({ binary, extraArgs })}), onEvent: ({ type, reason }) => type === 'warning' && say(reason) }).sandbox('key');
      for (const command of ${JSON.stringify([direct, proxied])}) say(await box.exec(command));
      await box.stop()`;
    const said = await besideEngine(world, body);
    expect(said[0]).toMatch("can't fence this sandbox");
    expect(lines(said.at(-2).stdout)).toEqual(['on the web']);
    expect(lines(said.at(-1).stdout)).toEqual(['200', ...asked.slice(1).map(() => '403')]);
    expect(said.at(-1).refused[0].reason).toMatch('allowPrivate');
  });
});

test('a network that extraArgs names has no walls, which is said; asking for them is refused', async () => {
  const world = new World(mainEngine);
  const options = { backend: world.backend({ extraArgs: ['--network=bridge'] }) };
  expect(() => world.box({ network: 'public' }, options)).toThrow(/public internet.*extraArgs.*network to true/);
  await world.box({ network: true }, options).prewarm();
  expect(warningsOf(world)).toEqual([]);
  await world.supervisor(options).sandbox('other').prewarm();
  expect(warningsOf(world)).toEqual([expect.stringContaining('no walls')]);
  const wallsWith = async (extraArgs) =>
    (await world.supervisor({ backend: world.backend({ extraArgs }) }).diagnose()).find(
      ({ check }) => check === 'walls',
    );
  expect(await Promise.all([[], ['--network=bridge'], ['--runtime=runsc']].map(wallsWith))).toMatchObject([
    { status: 'ok' },
    { status: 'warning', detail: expect.stringContaining('extraArgs') },
    { status: 'warning', detail: expect.stringContaining('gVisor') },
  ]);
});
