// Real clients in a real sandbox, with no settings of their own, against servers on this process's loopback.
import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, describe, expect, test } from 'vitest';
import { printed, storedConfig, warningsOf } from '../../support/inside.js';
import { NO_HOST_PROXY, serversAuthority, site, useOwnInternet } from '../../support/network.js';
import { sharingWorld } from '../../support/ports.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

useOwnInternet();

const token = randomBytes(16).toString('hex');
const authorization = `Bearer ${token}`;

/** A flat apt repository and a simple index for pip, each with one package. */
const PACKAGES = `mkdir -p /tmp/build/{deb/DEBIAN,deb/opt,hello-1.dist-info,served/simple/hello} && cd /tmp/build
  printf 'Package: hello\\nVersion: 1\\nArchitecture: all\\nMaintainer: test\\nDescription: test\\n' >deb/DEBIAN/control
  echo from apt >deb/opt/hello && dpkg-deb --build deb served/hello.deb
  { cat deb/DEBIAN/control; echo Filename: hello.deb; stat -c 'Size: %s' served/hello.deb
    echo SHA256: $(sha256sum <served/hello.deb | cut -c-64); } >served/Packages
  echo 'print("from pip")' >hello.py && touch hello-1.dist-info/RECORD
  printf 'Metadata-Version: 2.1\\nName: hello\\nVersion: 1\\n' >hello-1.dist-info/METADATA
  printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >hello-1.dist-info/WHEEL
  python3 -m zipfile -c served/hello-1-py3-none-any.whl hello.py hello-1.dist-info
  echo '<a href="/hello-1-py3-none-any.whl">hello</a>' >served/simple/hello/index.html && echo hello >served/index.html`;

const filesIn = (folder) => (request, response) => {
  const path = join(folder, request.url.replace(/\/$/, '/index.html'));
  if (existsSync(path)) createReadStream(path).pipe(response.setHeader('content-type', 'text/html'));
  else response.writeHead(404).end();
};

const gitIn = (folder) => async (request, response) => {
  if (request.headers.authorization !== authorization) return response.writeHead(401).end();
  const [PATH_INFO, QUERY_STRING = ''] = request.url.split('?');
  const cgi = {
    PATH_INFO,
    QUERY_STRING,
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers['content-type'],
  };
  const env = {
    ...cgi,
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: folder,
    GIT_HTTP_EXPORT_ALL: '1',
    REMOTE_USER: 'agent',
  };
  const backend = spawn('git', ['http-backend'], { env });
  request.pipe(backend.stdin);
  const answer = await buffer(backend.stdout);
  const split = answer.indexOf('\r\n\r\n');
  response
    .setHeader('content-type', /Content-Type: (.*)/.exec(answer.subarray(0, split))[1])
    .end(answer.subarray(split + 4));
};

describe('through network rules', () => {
  const endings = [];
  let world, box, network, plain, secure, passedThrough, git, other;
  afterAll(() => {
    for (const end of endings) end();
  });
  sharingWorld(mainEngine, async (shared) => {
    world = shared;
    const serve = (origin, answer) => site(origin, { answer, atEnd: (end) => endings.push(end) });
    const answer = filesIn(join(world.dir, 'served'));
    [plain, secure, passedThrough, other] = await Promise.all(
      ['http://plain.test', 'https://secure.test', 'https://through.test', 'https://other.test'].map((origin) =>
        serve(origin, answer),
      ),
    );
    git = await serve('https://git.test', (request, response) =>
      request.url === '/away'
        ? response.writeHead(302, { location: `${passedThrough.url}/` }).end()
        : gitIn(world.dir)(request, response),
    );
    network = {
      allow: [plain.host, passedThrough.host],
      credentials: [git, secure].map(({ host }) => ({ host, header: 'authorization', value: () => authorization })),
    };
    box = world.box({ image: mainEngine.images.debian, network }, { hostEnv: NO_HOST_PROXY });
    await printed(box, PACKAGES, { shell: false });
    await box.files.download('/tmp/build/served', join(world.dir, 'served'));
    // As the image would have a public server's root.
    await printed(box, 'cat >>/etc/ssl/certs/ca-certificates.crt', { stdin: serversAuthority.certificate });
  });

  test('curl and urllib work, over HTTP, through a tunnel, and where TLS is ended', async () => {
    for (const { url } of [plain, passedThrough, secure]) {
      const urllib = `python3 -c 'import urllib.request as r; print(r.urlopen("${url}/").read().decode(), end="")'`;
      expect(await printed(box, `curl -fsS ${url}/ && ${urllib}`)).toBe('hello\nhello');
    }
    const sentTo = ({ seen }) => seen.map(({ headers }) => headers.authorization);
    expect([plain, passedThrough, secure].map(sentTo)).toEqual([
      [undefined, undefined],
      [undefined, undefined],
      [authorization, authorization],
    ]);
  });

  test('apt and pip install packages', async () => {
    for (const { url } of [plain, secure]) {
      const sources = `rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] ${url} /' >/etc/apt/sources.list`;
      const apt =
        'apt-get update >&2 && apt-get install -y --reinstall hello >&2 && cat /opt/hello && rm /opt/hello && apt-get clean';
      expect(await printed(box, `${sources}; ${apt}`)).toBe('from apt');
    }
    const pip = `python3 $(ls /usr/share/python-wheels/pip-*.whl)/pip install -q --target lib -i ${secure.url}/simple hello`;
    expect(await printed(box, `${pip} && python3 lib/hello.py`)).toBe('from pip');
  });

  test('git pushes over HTTPS with a token that is nowhere in the sandbox', async () => {
    execFileSync('git', ['init', '-q', '--bare', join(world.dir, 'repo.git')]);
    await printed(
      box,
      `git clone -q ${git.url}/repo.git && cd repo && head -c 3000000 /dev/urandom >file && git add . &&
      git -c user.name=t -c user.email=t@localhost commit -qm pushed && git push -q origin HEAD:refs/heads/work`,
      { shell: false },
    );
    expect(String(execFileSync('git', ['-C', join(world.dir, 'repo.git'), 'log', '--format=%s', 'work']))).toBe(
      'pushed\n',
    );

    // The pattern is not the token, or the search would bring it in.
    const search = `grep -rlsa -D skip '${token.slice(0, -1)}[${token.at(-1)}]' /proc/[0-9]*/{environ,cmdline} /{dev/.sandkeeper,etc,opt,root,run,tmp,var,workspace}; true`;
    expect(await printed(box, search)).toBe('');
    expect(JSON.stringify([storedConfig(world), world.events])).not.toContain(token);
    await box.writeFile('/tmp/planted', token);
    expect(await printed(box, search)).toBe('/tmp/planted');
  });

  test('a redirect, a forged Host and another SNI carry the credential to no other host', async () => {
    passedThrough.seen.length = 0;
    expect(await printed(box, `curl -fsSL ${git.url}/away`)).toBe('hello');
    await printed(box, `curl -fsS -H 'Host: ${git.host}' ${passedThrough.url}/`);
    await printed(box, `curl -fsSk --connect-to ${git.host}:${passedThrough.host} ${git.url}/`);
    expect(passedThrough.seen.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined, undefined]);
    await printed(box, `curl -fsSk --connect-to ${other.host}:${secure.host} ${other.url}/`);
    expect([secure.seen.at(-1).headers.host, other.seen]).toEqual([secure.host, []]);
  });

  test('a refusal is a 403 and an event, and without the variables no more is reached', async () => {
    const refused = await box.exec(`curl -sS ${other.url}/; curl -sS http://other.test/`);
    expect(refused).toMatchObject({ stderr: /403/, stdout: /other.test:80 is not in network.allow/ });
    expect(world.eventsOf('denied').at(-1)).toMatchObject({ key: 'key', host: 'other.test', port: 80 });
    const port = plain.host.split(':')[1];
    plain.seen.length = 0;
    const direct = `unset {http,https}_proxy {HTTP,HTTPS}_PROXY; for host in other.test 127.0.0.1 host.docker.internal; do
      curl -s $host:${port}; echo $?; done; ls /sys/class/net; tail -n +2 /proc/net/route`;
    expect([await printed(box, direct, { shell: false }), plain.seen]).toEqual(['6\n7\n6\nlo', []]);
  });

  test('with its agent killed it has no network, and the next command gets it back', async () => {
    const outside = (script) => world.cli('exec', world.containers()[0].id, 'sh', '-c', script);
    const killed = `pid=$(pgrep -f ' [t]end( on)?$'); kill -9 $pid; while kill -0 $pid 2>/dev/null; do sleep 0.05; done`;
    expect(outside(`${killed}; curl -s ${plain.url}/; echo $?`)).toBe('7');
    expect(await printed(box, `curl -fsS ${plain.url}/`)).toBe('hello');
    expect(warningsOf(world)).toEqual([]);
  });

  test('other rules need no new container, but true or false is a change of spec', async () => {
    const [before, image] = [world.containers(), mainEngine.images.debian];
    const wider = world.box({ image, network: { allow: [other.host] } }, { hostEnv: NO_HOST_PROXY });
    expect(await printed(wider, `curl -fsS ${other.url}/`)).toBe('hello');
    expect((await box.exec(`curl -fsS ${other.url}/`)).stderr).toMatch('403');
    for (const plainly of [true, false])
      expect(await failureOf(world.box({ image, network: plainly }).exec('true'))).toMatchObject({
        code: 'SPEC_CONFLICT',
        message: /network/,
      });
    expect(world.containers()).toEqual(before);
  });
});

test('with no holder a job has no network, and has it again with the next', async () => {
  const world = new World(mainEngine);
  const { host, seen } = await site('http://host.docker.internal');
  const box = world.box({ network: { allow: [host] } }, { hostEnv: NO_HOST_PROXY });
  await box.spawn(`while sleep 0.1; do busybox wget -q -O /dev/null http://${host}/; echo $? >status; done`);
  await expect.poll(() => seen.length).toBeGreaterThan(0);
  await box.release();
  const status = () => world.cli('exec', world.containers()[0].id, 'cat', '/workspace/status');
  await expect.poll(status).toBe('1');
  await box.prewarm();
  await expect.poll(status).toBe('0');
});

test("an old handle's look at its job does not bring back rules that were withdrawn", async () => {
  const world = new World(mainEngine);
  const { host } = await site('http://host.docker.internal');
  const supervisor = world.supervisor({ hostEnv: NO_HOST_PROXY });
  const wget = `until [ -e go ]; do sleep 0.1; done; busybox wget -q -O- http://${host}/`;
  const job = await supervisor.sandbox('key', { network: { allow: [host] } }).spawn(wget);
  const stricter = supervisor.sandbox('key', { network: { allow: [] } });
  await stricter.prewarm();
  await stricter.release();
  // Its port may close a little later. A new holder that met it would take the jobs' port over only at its next try.
  await expect.poll(() => world.cli('exec', world.containers()[0].id, 'netstat', '-ltn')).not.toContain('LISTEN');
  await job.status();
  world.cli('exec', world.containers()[0].id, 'touch', '/workspace/go');
  expect([await job.wait(), (await job.logs()).output]).toMatchObject([{ exitCode: 1 }, /403/]);
});
