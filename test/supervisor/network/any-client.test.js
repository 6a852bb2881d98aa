// Real clients that know of no proxy, under rules, against servers on this process's loopback.
import { execFileSync, spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import ssh2 from 'ssh2';
import { describe, expect, onTestFinished, test } from 'vitest';
import { importImage } from '../../../fixtures/engines/engines.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { imageWith, printed, warningsOf, writeFiles } from '../../support/inside.js';
import {
  GRANTS_NOTHING,
  listen,
  NO_HOST_PROXY,
  serversAuthority,
  site,
  useOwnInternet,
} from '../../support/network.js';
import { sharingWorld } from '../../support/ports.js';
import { allEngines, mainEngine, PACKAGE_ROOT, World } from '../../support/world.js';

requirePrograms({ 'redis-cli': 'redis-tools' });
useOwnInternet();

const NO_VARIABLES = 'unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY NODE_USE_ENV_PROXY';
const asBytes = { path: '/test.Echo/Say', requestDeserialize: String, responseSerialize: Buffer.from };

describe('with no settings of its own', () => {
  let world, supervisor;
  const mounts = [`${process.execPath}:/usr/local/bin/node:ro`, `${PACKAGE_ROOT}node_modules:/node_modules:ro`];
  sharingWorld(mainEngine, (shared) => {
    world = shared;
    supervisor = world.supervisor({ hostEnv: NO_HOST_PROXY, sandbox: { image: mainEngine.images.debian, mounts } });
  });
  const under = (network) => supervisor.sandbox('key', { network });

  test('git clones over ssh', async () => {
    const repository = join(world.dir, 'repository');
    const git = (...args) => execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@localhost', ...args]);
    git('init', '-q', repository);
    git('-C', repository, 'commit', '-q', '--allow-empty', '-m', 'over ssh');
    const hostKey = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({
      type: 'pkcs1',
      format: 'pem',
    });
    const uploadPack = (accept) => {
      const [channel, child] = [accept(), spawn('git', ['upload-pack', repository])];
      channel.pipe(child.stdin);
      child.stdout.pipe(channel, { end: false });
      child.on('close', (code) => channel.exit(code) ?? channel.end());
    };
    const ssh = new ssh2.Server({ hostKeys: [hostKey] }, (client) => {
      client.on('error', () => {}).on('authentication', (request) => request.accept());
      client.on('session', (accept) => accept().on('exec', uploadPack));
    });
    const host = `git.test:${await listen(createServer((socket) => ssh.injectSocket(socket)))}`;
    const clone = `GIT_SSH_COMMAND='ssh -o StrictHostKeyChecking=no' git clone -q ssh://git@${host}/repository`;
    expect(await printed(under({ allow: [host] }), `${clone} && git -C repository log --format=%s`)).toBe('over ssh');
  });

  test("Node's fetch gets a page, with a credential that it never sees", async () => {
    const { url, host, seen } = await site('https://api.test');
    const box = under({ credentials: [{ host, header: 'authorization', value: 'secret' }] });
    expect(
      await printed(box, `${NO_VARIABLES}; node -e 'fetch("${url}").then((it) => it.text()).then(console.log)'`, {
        shell: false,
      }),
    ).toBe('hello');
    expect(seen[0].headers.authorization).toBe('secret');
  });

  test('Yarn 4 installs a package', async () => {
    const folder = join(world.dir, 'served');
    mkdirSync(folder);
    writeFiles(folder, {
      'package/package.json': '{"name":"hello","version":"1.0.0"}',
      'package/index.js': 'console.log("from yarn")',
    });
    execFileSync('tar', ['-czf', 'hello.tgz', 'package'], { cwd: folder });
    const answer = (request, response) => {
      if (request.url.endsWith('.tgz')) return response.end(readFileSync(join(folder, 'hello.tgz')));
      const version = { name: 'hello', version: '1.0.0', dist: { tarball: `${url}/hello/-/hello-1.0.0.tgz` } };
      const time = { '1.0.0': '2020-01-01T00:00:00Z' };
      response.end(
        JSON.stringify({ name: 'hello', 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': version }, time }),
      );
    };
    const { url, host } = await site('https://registry.test', { answer });
    const box = under({ credentials: [{ host, header: 'authorization', value: 'secret' }] });
    const yarn = `YARN_NPM_REGISTRY_SERVER=${url} YARN_ENABLE_TELEMETRY=0 YARN_NODE_LINKER=node-modules node /node_modules/@yarnpkg/cli-dist/bin/yarn.js`;
    const script = `mkdir app && cd app && echo {} >package.json && ${yarn} add hello >&2 && node -r hello -e ''`;
    expect(await printed(box, script, { shell: false })).toBe('from yarn');
  });

  test.each([
    ['over TLS', true, ''],
    ['over TLS, and past the variables', true, `${NO_VARIABLES};`],
    ['in the clear', false, `${NO_VARIABLES};`],
  ])('gRPC %s streams, fails and gets its credential', async (_, isSecure, before) => {
    const server = new grpc.Server();
    onTestFinished(() => server.forceShutdown());
    const say = (call) => {
      call.on('data', (text) => {
        if (text === 'fail') call.emit('error', { code: grpc.status.NOT_FOUND, details: 'no such thing' });
        else call.write(`${text.length} ${call.metadata.get('authorization')}`);
      });
      call.on('end', () => call.end());
    };
    server.addService({ say: { ...asBytes, requestStream: true, responseStream: true } }, { say });
    const { key, cert } = serversAuthority.identityOf('grpc.test');
    const pair = { private_key: Buffer.from(key), cert_chain: Buffer.from(cert) };
    const security = isSecure
      ? grpc.ServerCredentials.createSsl(null, [pair])
      : grpc.ServerCredentials.createInsecure();
    const host = `grpc.test:${await promisify(server.bindAsync).call(server, '127.0.0.1:0', security)}`;
    const client = `const grpc = require('@grpc/grpc-js');
      const client = new grpc.Client('${host}', grpc.credentials.${isSecure ? 'createSsl' : 'createInsecure'}());
      const talk = (...texts) => new Promise((resolve) => {
        const [call, heard] = [client.makeBidiStreamRequest('${asBytes.path}', Buffer.from, String, new grpc.Metadata()), []];
        call.on('data', (text) => heard.push(text)).on('error', ({ code, details }) => resolve([code, details])).on('end', () => resolve(heard));
        for (const text of texts) call.write(text);
        call.end();
      });
      Promise.all([talk('a', 'b'.repeat(2e6)), talk('fail'), talk()]).then((all) => console.log(JSON.stringify(all)));`;
    const box = under({ credentials: [{ host, header: 'authorization', value: 'secret' }] });
    const heard = JSON.parse(await printed(box, `${before} node -`, { stdin: client, shell: false }));
    expect(heard).toEqual([['1 secret', '2000000 secret'], [grpc.status.NOT_FOUND, 'no such thing'], []]);
  });

  test('a refused name does not resolve, a refused port is reset, and the result says which', async () => {
    const { host, seen } = await site('http://plain.test');
    const port = Number(host.split(':')[1]);
    const script = `${NO_VARIABLES}; getent hosts other.test; echo $?; curl -s plain.test:${port + 1}; echo $?; getent hosts $(hostname) | cut -c-9`;
    const { stdout, refused } = await under({ allow: [host] }).exec(script, { shell: false });
    expect([stdout, seen]).toEqual([expect.stringMatching(/^2\n(56|55|7)\n127.0.0.1\n$/), []]);
    expect(refused).toEqual([
      { host: 'other.test', port: 0, reason: 'other.test is not in network.allow' },
      { host: 'plain.test', port: port + 1, reason: `plain.test:${port + 1} is not in network.allow` },
    ]);
  });
});

/** Resolves to its socket. */
async function startRedis({ dir }) {
  const path = join(dir, 'redis.sock');
  // Debian's package of tools has the server too, under another name.
  const redis = spawn(
    'redis-check-rdb',
    ['--port', '0', '--unixsocket', path, '--unixsocketperm', '777', '--save', ''],
    {
      argv0: 'redis-server',
      cwd: dir,
    },
  );
  onTestFinished(() => void redis.kill('SIGKILL'));
  await new Promise((resolve) => redis.stdout.on('data', (text) => /ready to accept/i.test(text) && resolve()));
  return path;
}

test.each(allEngines)(
  "on $id, redis-cli reaches its server, though one of the sandbox's own has the same port",
  async (engine) => {
    const world = new World(engine);
    world.giveToUser(world.dir);
    // An ordinary user's host is in the engine's network, and so is what it is to reach.
    const body = `const [dns, net] = await Promise.all([import('node:dns'), import('node:net')]);
    const front = net.createServer((socket) => socket.pipe(net.connect('${await startRedis(world)}')).pipe(socket));
    await new Promise((resolve) => front.unref().listen(0, '127.0.0.1', resolve));
    dns.default.lookup = (name, options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]);
    const { port } = front.address();
    const box = supervisor.sandbox('key', { network: { allow: ['db.test:' + port] } });
    await box.spawn(\`nc -ll -p \${port} -e echo mine\`);
    await box.ports.wait(port);
    return box.exec(\`redis-cli -h db.test -p \${port} incr count; nc 127.0.0.1 \${port} </dev/null\`);`;
    const sandbox = {
      image: importImage(engine, 'localhost/sandkeeper-redis:1', { programs: ['redis-cli'] }),
      user: '1234:1234',
    };
    expect(await world.inHost(body, { sandbox, hostEnv: NO_HOST_PROXY })).toMatchObject({
      stdout: '1\nmine\n',
      stderr: '',
    });
  },
);

test("where connections can't be redirected, the agent listens for them, and a port in use is no wrong server", async () => {
  const world = new World(mainEngine);
  const path = await startRedis(world);
  const free = await listen(createServer((socket) => socket.pipe(connect(path).on('error', () => {})).pipe(socket)));
  const taken = 7999;
  const binary = world.faultyBinary(GRANTS_NOTHING);
  const sandbox = {
    image: imageWith(world, { programs: ['redis-cli'] }),
    network: { allow: [`db.test:${free}`, `other.test:${taken}`] },
  };
  const box = world.box(sandbox, { hostEnv: NO_HOST_PROXY, backend: world.backend({ binary }) });
  expect(await printed(box, `redis-cli -h db.test -p ${free} ping`)).toBe('PONG');
  await box.spawn(`nc -ll -p ${taken} -e echo mine`);
  await box.ports.wait(taken);
  expect(await box.exec(`nc other.test ${taken} </dev/null`)).toMatchObject({ exitCode: 1, stdout: '' });
  await expect.poll(() => warningsOf(world)).toEqual([expect.stringContaining(`its own has port ${taken}`)]);
});

test("a mounted resolv.conf is the user's, and rules leave it as it is", async () => {
  const world = new World(mainEngine);
  const [path, text] = [join(world.dir, 'resolv.conf'), 'nameserver 127.0.0.53\n'];
  writeFileSync(path, text);
  const backend = world.backend({ extraArgs: ['-v', `${path}:/etc/resolv.conf`] });
  await world.box({ network: { allow: ['a.test'] } }, { backend, hostEnv: NO_HOST_PROXY }).exec('true');
  expect(readFileSync(path, 'utf8')).toBe(text);
});
