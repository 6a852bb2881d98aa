// What holds on every hosted backend, beyond the conformance suite.
import { expect, test } from 'vitest';
import { deriveImage } from '../../../fixtures/images/images.js';
import { AS_SHIPPED, failureOf, mainEngine } from '../../support/world.js';
import { HostedWorld } from './hosted-world.js';

const outputOf = async (box, command) => (await box.exec(command)).stdout;
const WHOLE = { depth: null, showHidden: true };

/** `service` has its `name`, its `backend()`, the `keyVariable`, and patterns for its `create` and `list` calls. */
export function testCommonCases(standIn, service) {
  const begin = () => HostedWorld.begin(standIn, service.backend);

  test('a persistent sandbox survives ten turns, and a turn one is gone after each and keeps its files', async () => {
    const world = await begin();
    const [lasting, passing] = ['persistent', 'turn'].map((lifetime) =>
      world.supervisor().sandbox(lifetime, { lifetime }),
    );
    await lasting.exec('sleep 600 & export SLEEPER=$!');
    const [{ id }] = await world.sandboxes();
    for (let turn = 1; turn <= 10; turn++) {
      expect(await lasting.exec('kill -0 $SLEEPER')).toMatchObject({ exitCode: 0, recreated: false });
      expect(await outputOf(passing, 'echo >>turns; echo >>~/turns; cat turns ~/turns | wc -l')).toBe(`${2 * turn}\n`);
      await Promise.all([lasting.endTurn(), passing.endTurn()]);
      expect(await world.sandboxes()).toMatchObject([{ id, isRunning: true }]);
    }
    await Promise.all([lasting.destroy(), passing.destroy()]);
    expect([await world.sandboxes(), await world.storages()]).toEqual([[], []]);
  }, 600_000);

  test("the image's files are there at first, and its WORKDIR is kept, but installs are not", async () => {
    const lines = ['WORKDIR /srv/app', 'RUN touch given gone /root/given /workspace/given', 'USER nobody'];
    const image = deriveImage(mainEngine, mainEngine.images.bash, lines);
    const box = (await begin()).box({ image, cwd: 'image' }, { shutdownMs: 120_000 });
    expect(await outputOf(box, 'rm gone && touch made /etc/installed && id -u')).toBe('0\n');
    await box.stop();
    expect(await outputOf(box, 'echo * ~/* /workspace/* /etc/inst*')).toBe(
      'given made /root/given /workspace/given /etc/inst*\n',
    );
  });

  test("folders that are made anew are kept, and the WORKDIR's files outlast the home", async () => {
    const image = deriveImage(mainEngine, mainEngine.images.bash, ['WORKDIR /srv/app', 'RUN touch given']);
    const world = await begin();
    const options = { shutdownMs: 120_000, snapshotDir: `${world.dir}/snapshots` };
    const box = world.box({ image, lifetime: 'turn' }, options);
    const renew = (folder) => `rm -rf ${folder} && mkdir ${folder} && touch ${folder}/new`;
    const look = 'echo /srv/app/* /root/* /workspace/*';
    await box.exec(`touch old ~/old; ${renew('/root')}; ${renew('/workspace')}`);
    expect(await outputOf(box, `touch next; ${look}`)).toBe(
      '/srv/app/given /root/new /workspace/new /workspace/next\n',
    );
    await box.endTurn();
    expect(await world.sandboxes()).toEqual([]);
    const { id } = await box.snapshot();
    await box.exec(renew('/srv/app'));
    await box.stop();
    expect(await outputOf(box, look)).toBe('/srv/app/new /root/new /workspace/new /workspace/next\n');
    await box.rollback(id);
    expect(await outputOf(box, look)).toBe('/srv/app/given /root/new /workspace/new /workspace/next\n');
  });

  test("a killed host's session sandbox ends by itself, and its files are kept", async () => {
    const world = await begin();
    const body = `const box = supervisor.sandbox('key');
      await box.exec('echo kept >file; rm -rf /root; mkdir /root; echo anew >~/file; setsid sleep 600 &');
      say('ready');
      await box.exec('sleep 600');`;
    const host = world.program(body, { sandbox: { lifetime: 'session' } });
    await host.hears('ready');
    // A later supervisor on the same backend knows nothing of that host.
    const backend = world.backend();
    const rival = world.box({ lifetime: 'session' }, { backend });
    world.supervisor({ backend, profile: `${world.profile}-other` });
    const refusal = await failureOf(rival.exec('true'));
    expect(refusal).toMatchObject({ code: 'SPEC_CONFLICT', message: /can't give them to two containers at once/ });

    host.child.kill('SIGKILL');
    const runningLater = async () => {
      await service.letTimePass?.();
      return world.running();
    };
    await expect.poll(runningLater).toEqual([]);
    const box = world.box({ lifetime: 'session' });
    expect(await outputOf(box, 'cat file ~/file')).toBe('kept\nanew\n');
    expect(await world.sandboxes()).toHaveLength(1);
  });

  test('an idle host ends by itself, and takes its session sandbox with it', async () => {
    const world = await begin();
    const body = `say((await supervisor.sandbox('key').exec('echo $PWD')).stdout);`;
    const host = world.program(body, { sandbox: { lifetime: 'session' }, shutdownMs: 120_000 });
    expect([await host.ended, host.said, host.stderr]).toEqual([{ code: 0, signal: null }, ['/workspace\n'], '']);
    expect(await world.sandboxes()).toEqual([]);
  });

  test('a create whose answer is lost makes one sandbox, whose network is closed unless it is true', async () => {
    const world = await begin();
    await standIn.ask('plan', { call: service.create, kind: 'lost', times: 1 });
    const supervisor = world.supervisor({ sandbox: { workspace: 'memory' } });
    await supervisor.sandbox('default').exec('true');
    await supervisor.sandbox('none', { network: false }).exec('true');
    await supervisor.sandbox('open', { network: true }).exec('true');
    expect((await world.sandboxes()).map(({ isBlocked }) => isBlocked)).toEqual([true, true, false]);

    const another = world.program(`say((await supervisor.stopAll()).length);`, { shutdownMs: 120_000 });
    await another.ended;
    expect([another.said, await world.sandboxes()]).toEqual([[3], []]);
  });

  test("a create that fails leaves nothing, and its error has no variable's value", async () => {
    const world = await begin();
    const missing = await failureOf(world.box({ image: 'localhost/no-such-image' }).exec('true'));
    expect(missing).toMatchObject({ code: 'IMAGE_UNAVAILABLE', message: /no-such-image/ });

    await standIn.ask('plan', { call: service.create, kind: 'refused', times: 1, message: 'Bad value hunter22' });
    const refused = await failureOf(world.box({ env: { TOKEN: 'hunter22' } }).exec('true'));
    expect(refused).toMatchObject({ code: 'CREATE_FAILED', message: /Bad value \[hidden\]/ });
    expect([await world.sandboxes(), await world.storages(), await world.supervisor().list()]).toEqual([[], [], []]);
  });

  test('a create that runs out of time leaves no sandbox, and no storage that nothing names', async () => {
    const world = await begin();
    // With the image built, the time runs out after the sandbox is made.
    await world.box().exec('true');
    await world.box().destroy();
    await standIn.ask('plan', { call: service.create, kind: 'stalled', times: 1 });
    const box = world.box({ pullTimeoutMs: 5000 });
    expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'ENGINE_UNAVAILABLE', message: /not done in/ });
    expect(await world.sandboxes()).toEqual([]);
    await box.destroy();
    expect(await world.storages()).toEqual([]);
  });

  test('a service that is down or busy is an error, and never an empty list', async () => {
    const world = await begin();
    await standIn.ask('plan', { call: service.list, kind: 'down', times: 1000 });
    expect(await failureOf(world.supervisor().list())).toMatchObject({
      code: 'ENGINE_UNAVAILABLE',
      message: /could not be asked/,
    });

    await standIn.ask('plan', { call: service.list, kind: 'limited', seconds: 3600, times: 1000 });
    await standIn.ask('takeCalls');
    expect(await failureOf(world.supervisor().list())).toMatchObject({
      code: 'ENGINE_UNAVAILABLE',
      message: /rate limit/,
    });
    expect((await standIn.ask('takeCalls')).filter((call) => new RegExp(service.list).test(call))).toHaveLength(1);

    await standIn.ask('plan', { call: service.list, kind: 'limited', seconds: 1, times: 1 });
    const began = performance.now();
    expect(await world.supervisor().list()).toEqual([]);
    expect(performance.now() - began).toBeGreaterThan(990);
  });

  test('a wrong key and a missing SDK each give an error that names the fix, and never the key', async () => {
    const world = await begin();
    const body = `const { inspect } = await import('node:util');
      await supervisor.list().catch((error) => say([error.code, inspect(error, ${JSON.stringify(WHOLE)})]));`;
    const hosts = [{ [service.keyVariable]: 'a-wrong-key' }, { NODE_PATH: '' }].map((env) =>
      world.program(body, { env }),
    );
    await Promise.all(hosts.map(({ ended }) => ended));
    expect(hosts.map(({ said }) => said[0])).toMatchObject([
      ['ENGINE_UNAVAILABLE', new RegExp(`\\[hidden\\].*${service.keyVariable}`)],
      ['ENGINE_NOT_FOUND', /npm install (@daytona\/sdk|modal@0\.11)/],
    ]);
    expect(hosts[0].said[0][1] + hosts[0].stderr).not.toContain('a-wrong-key');
  });

  test('what it cannot do is refused before the service is asked', async () => {
    const world = await begin();
    const egress = { proxyUrl: 'http://127.0.0.1:1', caCertPath: '/ca.pem', tokens: { KEY: 'token' } };
    const refused = [
      ...[{ mounts: ['/tmp:/mnt'] }, { user: '1:1' }, { egress }, { diskMb: 10 }, { shmMb: 10 }, { tmpMb: 10 }],
      ...[
        { entrypoint: 'image' },
        { pull: 'always' },
        { build: { dockerfile: 'Dockerfile' }, image: undefined, project: world.dir },
      ],
    ];
    for (const sandbox of refused)
      expect(() => world.box(sandbox)).toThrow(expect.objectContaining({ code: 'UNSUPPORTED' }));
    expect(() => world.supervisor({ pool: { size: 1 } })).toThrow(expect.objectContaining({ code: 'UNSUPPORTED' }));
    expect(() => world.box({ image: 'debian\nRUN true' })).toThrow(expect.objectContaining({ code: 'INVALID_OPTION' }));
    expect(await failureOf(world.box().snapshot())).toMatchObject({ code: 'UNSUPPORTED', message: /snapshotDir/ });
    expect(await standIn.ask('takeCalls')).toEqual([]);
  });

  test('the command line runs and stops a sandbox, whose files are never silently replaced by none', async () => {
    const world = await begin();
    const { execa } = await import('execa');
    const flags = [`--backend=${service.name}`, `--profile=${world.profile}`, `--state-dir=${world.stateDir}`];
    const cli = (...args) =>
      execa(process.execPath, [`${AS_SHIPPED}/cli.js`, ...flags, ...args], { input: 'piped', reject: false });
    expect(await cli('doctor')).toMatchObject({ exitCode: 0, stdout: /takes the account's key/ });
    const run = await cli('run', '--image', mainEngine.images.bash, 'key', '--', 'sh', '-c', 'tee note; exit 4');
    expect(run).toMatchObject({ exitCode: 4, stdout: 'piped' });
    expect(JSON.parse((await cli('ls', '--json')).stdout)).toMatchObject([
      { key: 'key', state: 'running', disk: null },
    ]);
    expect(await cli('stop', 'key')).toMatchObject({ exitCode: 0, stdout: /Sandbox removed, files kept/ });

    await standIn.ask('loseVolumes');
    expect(await failureOf(world.box().exec('true'))).toMatchObject({
      code: 'CREATE_FAILED',
      message: /does not have/,
    });
    expect(await world.sandboxes()).toEqual([]);
  });

  test('the SDK has reached the stand-in, and has tried nothing else', () => {
    expect(standIn.destinations()).toEqual([new URL(process.env[service.urlVariable]).host]);
  });
}
