import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { imageWith, printed, storedConfig, variablesIn, warningsOf, writeFiles } from '../../support/inside.js';
import { listenIn, serveIn } from '../../support/servers.js';
import { engines, failureOf, mainEngine, World } from '../../support/world.js';

requirePrograms({ mitmdump: 'mitmproxy', curl: 'curl', openssl: 'openssl' });

const STAND_IN = 'dummy-stand-in';
const REAL_KEY = 'dummy-real-key';
const CERTIFICATE = '/etc/ssl/certs/sandkeeper-egress-ca.crt';
const PEM = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';

/** Swaps the key, and connects to the test's two servers whatever it is asked for. */
const addon = (ports, ready) => `
def running():
    open(${JSON.stringify(ready)}, "w").close()
def request(flow):
    flow.request.headers["authorization"] = flow.request.headers["authorization"].replace("${STAND_IN}", "${REAL_KEY}")
def server_connect(data):
    data.server.address = ("127.0.0.1", ${ports.https} if data.server.address[1] == 443 else ${ports.http})
`;

/** mitmproxy in front of api.test, all in the engine's network. `received` has what the servers got. */
async function startProxy({ engine, dir }) {
  const [key, cert, ready] = ['server.key', 'server.crt', 'ready'].map((name) => join(dir, name));
  const subject = ['-subj', '/CN=api.test', '-addext', 'subjectAltName=DNS:api.test'];
  execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject], {
    stdio: 'pipe',
  });
  const received = [];
  const answer = (scheme) => (request, response) => {
    received.push(`${scheme} ${request.headers.authorization}`);
    response.end(`${scheme} answered`);
  };
  const spare = createHttpServer();
  const [https, http, port] = await Promise.all(
    [
      createHttpsServer({ key: readFileSync(key), cert: readFileSync(cert) }, answer('https')),
      createHttpServer(answer('http')),
      spare,
    ].map((server) => listenIn(engine, server)),
  );
  await once(spare.close(), 'close');
  writeFiles(dir, { 'addon.py': addon({ https, http }, ready) });
  const settings = [
    `confdir=${dir}/ca`,
    'connection_strategy=lazy',
    'upstream_cert=false',
    `ssl_verify_upstream_trusted_ca=${cert}`,
  ];
  serveIn(
    engine,
    'mitmdump',
    `--listen-port=${port}`,
    `--scripts=${dir}/addon.py`,
    ...settings.map((setting) => `--set=${setting}`),
  );
  await expect.poll(() => existsSync(ready)).toBe(true);
  await expect.poll(() => spawnSync(engine.enter, ['busybox', 'nc', '127.0.0.1', port, '-e', 'true']).status).toBe(0);
  return { received, proxyUrl: `http://127.0.0.1:${port}`, caCertPath: join(dir, 'ca/mitmproxy-ca-cert.pem') };
}

/** Settings that pass every check: something listens, though no traffic is sent to it. */
async function soundEgress(world, changes) {
  const server = createServer((connection) => connection.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  writeFiles(world.dir, {
    'ca.crt': PEM,
    'ca.pem': `-----BEGIN PRIVATE KEY-----\n${PEM}`,
    variables: 'HTTPS_PROXY=mine\n',
  });
  const proxyUrl = `http://127.0.0.1:${server.address().port}`;
  return {
    server,
    egress: { proxyUrl, caCertPath: join(world.dir, 'ca.crt'), tokens: { API_KEY: STAND_IN }, ...changes },
  };
}

/** Each: the words of the refusal, the settings that earn it, and the variable that the user wins if not enforced. */
const REFUSALS = [
  ['the proxy is not listening', ({ server }) => void server.close()],
  ['none.crt is missing', ({ dir }) => ({ egress: { caCertPath: join(dir, 'none.crt') } })],
  ['holds a private key', ({ dir }) => ({ egress: { caCertPath: join(dir, 'ca.pem') } })],
  ['there are no tokens', () => ({ egress: { tokens: {} } })],
  ['env names the token variable API_KEY', () => ({ sandbox: { env: { API_KEY: 'mine' } } }), 'API_KEY'],
  ['env changes https_proxy', () => ({ sandbox: { env: { https_proxy: 'mine' } } }), 'https_proxy'],
  ['env changes SSL_CERT_FILE', () => ({ sandbox: { env: { SSL_CERT_FILE: 'mine' } } }), 'SSL_CERT_FILE'],
  ['passthroughEnv names the token variable', () => ({ sandbox: { forwardEnv: ['API_KEY'] } }), 'API_KEY'],
  ['passthroughEnv changes NO_PROXY', () => ({ sandbox: { passthroughEnv: ['NO_PROXY'] } }), 'NO_PROXY'],
  ["command's env names the token variable", () => ({ call: { env: { API_KEY: 'mine' } } }), 'API_KEY'],
  ["command's env changes HTTP_PROXY", () => ({ call: { env: { HTTP_PROXY: 'mine' } } }), 'HTTP_PROXY'],
  ['extraArgs sets HTTPS_PROXY', () => ({ extraArgs: ['-e', 'HTTPS_PROXY=mine'] }), 'HTTPS_PROXY'],
  ['extraArgs sets API_KEY', () => ({ extraArgs: ['-eAPI_KEY=mine'] }), 'API_KEY'],
  ['extraArgs sets CURL_CA_BUNDLE', () => ({ extraArgs: ['--env=CURL_CA_BUNDLE=mine'] }), 'CURL_CA_BUNDLE'],
  ['extraArgs sets --env-file', ({ dir }) => ({ extraArgs: ['--env-file', join(dir, 'variables')] }), 'HTTPS_PROXY'],
  ['extraArgs sets --network', () => ({ extraArgs: ['--network', 'none'], sandbox: { network: true } })],
  ['extraArgs sets --net', () => ({ extraArgs: ['--net=none'], sandbox: { network: true } })],
];

describe.each(engines)('on $name', (engine) => {
  test.each([
    ['root', undefined],
    ['another user', '1234:1234'],
  ])('through a real proxy, the server gets the real key and %s in the sandbox only the stand-in', async (_, user) => {
    const world = new World(engine);
    const { received, ...proxy } = await startProxy(world);
    const sandbox = {
      image: imageWith(world, { programs: ['curl'] }),
      user,
      egress: { ...proxy, tokens: { API_KEY: STAND_IN } },
    };
    const call = 'curl --silent --show-error --header "Authorization: Bearer $API_KEY"';
    const commands = [
      `${call} https://api.test/`,
      `${call} http://api.test/`,
      `unset CURL_CA_BUNDLE SSL_CERT_FILE; ${call} --cacert /dev/null https://api.test/`,
      `${call} --noproxy '*' https://api.test/ http://api.test/; tail -n +2 /proc/net/route`,
    ];
    const body = `for (const command of ${JSON.stringify(commands)}) say(await supervisor.sandbox('key').exec(command, { shell: false }));`;
    const host = world.start(engine.enter, [
      process.execPath,
      '--input-type=module',
      '-e',
      world.hostSource(body, { sandbox }),
    ]);
    expect(await host.ended, host.stderr).toMatchObject({ code: 0 });

    expect(host.said).toMatchObject([
      { stdout: 'https answered', stderr: '' },
      { stdout: 'http answered' },
      { stdout: '' },
      { stdout: 'https answeredhttp answered' },
    ]);
    expect(received).toEqual(['https', 'http', 'https', 'http'].map((scheme) => `${scheme} Bearer ${REAL_KEY}`));
    const config = storedConfig(world);
    const held = world.cli(
      'exec',
      config.Id,
      'sh',
      '-c',
      'env; find /etc /root /workspace /tmp /dev/.sandkeeper -type f -exec cat {} +',
    );
    expect(held).toContain(STAND_IN);
    expect(held + JSON.stringify(config)).not.toMatch(new RegExp(`${REAL_KEY}|PRIVATE KEY`));
  });

  test('not enforced, the sandbox gets the variables, the alias and the certificate alone, read-only', async () => {
    const world = new World(engine);
    const changes = { httpProxyUrl: 'http://localhost:9091', hostAddress: '127.0.0.2', enforce: false };
    const { egress } = await soundEgress(world, changes);
    const box = world.box({ egress, env: { NO_PROXY: 'localhost,127.0.0.1,::1' } });
    const proxies = {
      HTTPS_PROXY: egress.proxyUrl.replace('127.0.0.1', 'host.docker.internal'),
      HTTP_PROXY: 'http://host.docker.internal:9091',
      NO_PROXY: /^localhost,127.0.0.1,::1,/,
    };
    const bundles = ['REQUESTS_CA_BUNDLE', 'SSL_CERT_FILE', 'CURL_CA_BUNDLE', 'NODE_EXTRA_CA_CERTS'];
    expect(await variablesIn(box)).toMatchObject({
      ...proxies,
      ...Object.fromEntries(Object.entries(proxies).map(([name, value]) => [name.toLowerCase(), value])),
      ...Object.fromEntries(bundles.map((name) => [name, CERTIFICATE])),
      API_KEY: STAND_IN,
      NODE_OPTIONS: '--use-openssl-ca',
    });
    expect(await printed(box, 'grep host.docker.internal /etc/hosts')).toMatch(/^127\.0\.0\.2\s/);
    expect(await printed(box, 'cat /etc/ssl/certs/*; echo')).toBe(PEM);
    expect((await box.exec('echo >>$SSL_CERT_FILE')).stderr).toMatch(/Read-only/);
    expect(warningsOf(world)).toEqual([]);
  });

  test("by default the alias is the gateway to the host, and the image's NODE_OPTIONS stay", async () => {
    const world = new World(engine);
    const image = imageWith(world, { changes: ['ENV NODE_OPTIONS=--no-warnings'] });
    const box = world.box({ image, egress: (await soundEgress(world, { enforce: false })).egress });
    const gateway = await printed(box, "ip route | awk '/default/ { print $3 }'");
    expect(await printed(box, "awk '/host.docker.internal/ { print $1 }' /etc/hosts")).toBe(gateway);
    expect(await printed(box, 'echo $NODE_OPTIONS')).toBe('--no-warnings --use-openssl-ca');
    const knock = async (port) => (await box.exec(`nc host.docker.internal ${port} </dev/null`)).refused;
    expect([await knock('${HTTPS_PROXY##*:}'), await knock(1)]).toMatchObject([[], [{ host: gateway, port: 1 }]]);
  });

  test('--use-openssl-ca is there once, wherever NODE_OPTIONS comes from, and --use-bundled-ca goes', async () => {
    const world = new World(engine);
    const hostEnv = {};
    const env = { NODE_OPTIONS: '--use-openssl-ca --require "/a  b.js" --use-bundled-ca' };
    const box = world.box(
      { egress: (await soundEgress(world)).egress, env, forwardEnv: ['NODE_OPTIONS'] },
      { hostEnv },
    );
    const seen = async (options) => (await variablesIn(box, options)).NODE_OPTIONS;
    expect(await seen()).toBe('--require "/a  b.js" --use-openssl-ca');
    expect(warningsOf(world)).toEqual([expect.stringContaining('--use-bundled-ca was taken out')]);
    expect(await seen({ env: { NODE_OPTIONS: '--use-bundled-ca --call' } })).toBe('--call --use-openssl-ca');
    expect(warningsOf(world)).toHaveLength(2);
    hostEnv.NODE_OPTIONS = '--forwarded';
    expect(await seen()).toBe('--forwarded --use-openssl-ca');
  });

  // These are decided before the engine is asked anything.
  describe.each(engine === mainEngine ? REFUSALS : [])('when %s', (words, arrange, won) => {
    async function prepare(enforce) {
      const world = new World(engine);
      const { server, egress } = await soundEgress(world, { enforce });
      const given = arrange({ server, dir: world.dir }) ?? {};
      const options = {
        backend: world.backend({ extraArgs: given.extraArgs }),
        hostEnv: { API_KEY: 'mine', NO_PROXY: 'mine' },
      };
      return {
        world,
        box: world.box({ ...given.sandbox, egress: { ...egress, ...given.egress } }, options),
        call: given.call,
      };
    }

    test('enforced egress refuses commands and jobs', async () => {
      const { world, box, call } = await prepare(undefined);
      const refusal = { code: 'EGRESS_REFUSED', message: expect.stringContaining(words) };
      expect(await failureOf(box.exec('true', call))).toMatchObject(refusal);
      expect(await failureOf(box.spawn('true', call))).toMatchObject(refusal);
      expect(world.containers()).toEqual([]);
    });

    test('egress that is not enforced warns, and the user wins', async () => {
      const { world, box, call } = await prepare(false);
      expect(await variablesIn(box, call)).toMatchObject(won ? { [won]: 'mine' } : {});
      expect(warningsOf(world)).toEqual([expect.stringContaining(words)]);
      expect((await box.exec('cat /etc/ssl/certs/*')).stdout).not.toContain('PRIVATE KEY');
    });
  });

  test('extraArgs are refused in every spelling, and harmless ones are not', async () => {
    const world = new World(engine);
    const { egress } = await soundEgress(world);
    const run = (...extraArgs) => world.box({ egress }, { backend: world.backend({ extraArgs }) }).exec('true');
    const spellings = [
      '--env API_KEY',
      '-e=no_proxy=*',
      '-ie HTTP_PROXY=',
      '-eALL_PROXY',
      '-e HTTP*',
      '--env=NODE_OPTIONS=',
      '--env-file=/dev/null',
      '--network=none',
      '--net none',
      '--add-host host.docker.internal:127.0.0.1',
    ];
    for (const spelling of spellings) {
      expect(await failureOf(run(...spelling.split(' '))), spelling).toMatchObject({ code: 'EGRESS_REFUSED' });
    }
    expect(await run('-e', 'API_KEY_NAME=HTTPS_PROXY', '--hostname=net')).toMatchObject({ exitCode: 0 });
  });

  test('attaching is refused too once the proxy has gone, and stop() still works', async () => {
    const world = new World(engine);
    const { server, egress } = await soundEgress(world);
    const box = world.box({ egress });
    await printed(box, 'true');
    await box.release();
    server.close();
    expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'EGRESS_REFUSED' });
    expect(await box.stop()).toMatchObject({ container: 'removed' });
  });

  test('turning egress on or off, or rotating a token or the certificate, is a change of spec', async () => {
    const world = new World(engine);
    const { egress } = await soundEgress(world);
    const rotated = { ...egress, tokens: { API_KEY: 'rotated' } };
    const conflictOver = async (sandbox, setting) =>
      expect(await failureOf(world.box(sandbox).exec('true'))).toMatchObject({
        code: 'SPEC_CONFLICT',
        message: expect.stringContaining(setting),
      });
    const plain = world.box();
    await printed(plain, 'touch kept');
    await conflictOver({ egress }, 'network, egress');
    await plain.release();

    const first = world.box({ egress });
    expect(await printed(first, 'echo $API_KEY *')).toBe(`${STAND_IN} kept`);
    await conflictOver({}, 'egress');
    await conflictOver({ egress: rotated }, '(egress)');
    writeFiles(world.dir, { 'ca.crt': PEM.replace('AAAA', 'BBBB') });
    await conflictOver({ egress }, '(egress.caCertPath)');
    await first.release();
    expect(await printed(world.box({ egress: rotated }), 'echo $API_KEY *')).toBe('rotated kept');
  });
});

test('with rules too, only what they allow goes on to the proxy, with their credential and its key', async () => {
  const world = new World(mainEngine);
  const { received, ...proxy } = await startProxy(world);
  const sandbox = {
    image: imageWith(world, { programs: ['curl'] }),
    egress: {
      ...proxy,
      proxyUrl: proxy.proxyUrl.replace('//', '//name:proxy-password@'),
      tokens: { API_KEY: STAND_IN },
    },
    network: { credentials: [{ host: 'api.test', header: 'authorization', value: `Token ${STAND_IN}` }] },
  };
  const command = 'curl -sS https://api.test/ https://other.test/; env | grep -c proxy-password';
  const source = world.hostSource(`say(await supervisor.sandbox('key').exec('${command}'))`, { sandbox });
  const host = world.start(mainEngine.enter, [process.execPath, '--input-type=module', '-e', source]);
  expect(await host.ended, host.stderr).toMatchObject({ code: 0 });
  expect(host.said).toMatchObject([{ stdout: 'https answered0\n', refused: [{ host: 'other.test' }] }]);
  expect(received).toEqual([`https Token ${REAL_KEY}`]);
});

test("under egress the sandbox's own addresses are its own", async () => {
  const world = new World(mainEngine);
  const box = world.box({ image: mainEngine.images.debian, egress: (await soundEgress(world)).egress });
  await box.spawn('echo mine >index.html; python3 -m http.server --bind :: 8000');
  await box.ports.wait(8000);
  const hosts = '0.0.0.0 127.0.0.2 [::1] [::] $(hostname)';
  const { stdout } = await box.exec(`set -f; for host in ${hosts}; do curl -fsg -m 5 http://$host:8000/; done`);
  expect(stdout).toBe('mine\n'.repeat(5));
});
