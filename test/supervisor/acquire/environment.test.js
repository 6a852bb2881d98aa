import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  imageWith,
  parseVariables,
  printed,
  storedConfig,
  variablesIn,
  warningsOf,
  withHostVariables,
  writeFiles,
} from '../../support/inside.js';
import { engines, World } from '../../support/world.js';

const ODD_VALUES = {
  EMPTY: '',
  SPACES: '  both ends\t ',
  QUOTED: `"double" and 'single'`,
  WRAPPED: '"whole"',
  SHELL_CODE: '$(touch /tmp/ran) `id` $HOME \\n \\',
  HASH: '# no comment',
  EQUALS: '=a=b=',
  UNICODE: '\uFEFFünï 日本 🙂',
  CONTROL: '\x01\x1b\x1e\x1f\x7f',
  LINES: '-----BEGIN KEY-----\nINJECTED=1\n\n-----END KEY-----\n',
  RETURN: 'dos\r',
  LONG: 'x'.repeat(100_000),
};

/** Names that an engine's client obeys, and names that a script might use for itself. */
const ODD_NAMES = {
  PATH: '/nowhere:/bin',
  HOME: '/tmp/home',
  DOCKER_HOST: 'unix:///nowhere.sock',
  CONTAINER_HOST: 'unix:///nowhere.sock',
  DOCKER_CONFIG: '/no\nwhere',
  TMPDIR: '/no\nwhere',
  XDG_RUNTIME_DIR: '/no\nwhere',
  ...Object.fromEntries(
    ['job', 'token', 'pid', 'line', 'setsid', 'parent', 'started', 'state', 'constructor'].map((name) => [
      name,
      'mine',
    ]),
  ),
};

async function variablesInJob(box) {
  const job = await box.spawn('cat /proc/self/environ >/tmp/environ');
  expect(await job.wait()).toMatchObject({ exitCode: 0 });
  return parseVariables(String(await box.readFile('/tmp/environ')));
}

describe.each(engines)('on $name', (engine) => {
  describe.each(['bash', 'dash'])('with %s', (shell) => {
    const image = engine.images[shell];
    const values = { ...ODD_VALUES, ...ODD_NAMES };

    test('env takes any name and any value, for commands and jobs', async () => {
      const box = new World(engine).box({ image, env: { ...values, NUMBER: 12.5, FLAG: false } });
      const seen = await variablesIn(box);
      expect(seen).toMatchObject({ ...values, NUMBER: '12.5', FLAG: 'false' });
      expect(seen).not.toHaveProperty('INJECTED');
      expect(await variablesInJob(box)).toMatchObject(values);
    });

    test('forwardEnv does too, and leaves out what is unset or empty', async () => {
      const { EMPTY, ...present } = values;
      const box = new World(engine).box(
        { image, forwardEnv: [...Object.keys(values), 'UNSET', 'toString'] },
        { hostEnv: values },
      );
      const seen = await variablesIn(box);
      expect(seen).toMatchObject(present);
      expect(['EMPTY', 'UNSET', 'toString'].filter((name) => Object.hasOwn(seen, name))).toEqual([]);
      expect(await variablesInJob(box)).toMatchObject(present);
    });
  });

  test("env is seen by every process, the engine's own exec included", async () => {
    const world = new World(engine);
    await printed(world.box({ env: ODD_VALUES }), 'true');
    expect(parseVariables(world.cli('exec', world.containers()[0].id, 'cat', '/proc/self/environ'))).toMatchObject(
      ODD_VALUES,
    );
  });

  test('a rotated or withdrawn value needs no new container', async () => {
    const world = new World(engine);
    const hostEnv = { TOKEN: 'first-value' };
    const box = world.box({ forwardEnv: ['TOKEN'] }, { hostEnv });
    expect(await printed(box, 'echo $TOKEN')).toBe('first-value');
    hostEnv.TOKEN = 'second-value';
    expect(await printed(box, 'echo $TOKEN')).toBe('second-value');
    delete hostEnv.TOKEN;
    expect(await variablesIn(box)).not.toHaveProperty('TOKEN');
    expect(world.eventsOf('created')).toHaveLength(1);
  });

  test('forwarded values reach no file, no stored config and no other process that attaches', async () => {
    const world = new World(engine);
    const secret = 'planted-forwarded-value';
    const first = world.box({ forwardEnv: ['TOKEN'] }, { hostEnv: { TOKEN: secret } });
    await printed(
      first,
      'export HEADER="Bearer $TOKEN" TOKEN MARK=planted-plain-value; eval "show() { echo $TOKEN; }"',
    );
    await printed(first, `test "$TOKEN" # ${'x'.repeat(300_000)}`);
    await first.spawn('sleep 600');
    expect(await printed(first, 'echo $HEADER')).toBe(`Bearer ${secret}`);

    const [{ id }] = world.containers();
    const folders = ['/dev/.sandkeeper', '/var', '/tmp', '/run', '/root', '/workspace', '/etc'].join(' ');
    const files = world.cli('exec', id, 'sh', '-c', `find ${folders} -type f -exec cat {} +`);
    expect(files).toContain('planted-plain-value');
    expect(files).not.toContain(secret);
    expect(JSON.stringify(storedConfig(world))).not.toContain(secret);
    expect(world.processes().join()).not.toContain(secret);

    const without = await variablesIn(world.box({ forwardEnv: ['TOKEN'] }, { hostEnv: {} }));
    expect(without).toMatchObject({ MARK: 'planted-plain-value' });
    expect(JSON.stringify(without)).not.toContain(secret);
    const other = world.box({ forwardEnv: ['TOKEN'] }, { hostEnv: { TOKEN: 'its-own-value' } });
    expect(await printed(other, 'echo $TOKEN $HEADER')).toBe('its-own-value Bearer its-own-value');
    expect(world.containers()).toMatchObject([{ id }]);
  });

  test("passthroughEnv withholds the host's own credentials; forwardEnv does not", async () => {
    const world = new World(engine);
    const withheld = [
      'OPENAI_API_KEY',
      'ANTHROPIC_AUTH_TOKEN',
      'OPENROUTER_API_KEY',
      'TELEGRAM_BOT_TOKEN',
      'SLACK_APP_TOKEN',
      'SANDKEEPER_API_KEY',
      'E2B_API_KEY',
    ];
    const passed = ['NOTION_TOKEN', 'OPENAI_BASE_URL', 'GEMINI_API_KEY'];
    const passthroughEnv = [...withheld, ...passed];
    const hostEnv = Object.fromEntries(passthroughEnv.map((name) => [name, 'dummy']));
    const seen = await variablesIn(world.box({ passthroughEnv, forwardEnv: ['GEMINI_API_KEY'] }, { hostEnv }));
    expect(passthroughEnv.filter((name) => name in seen)).toEqual(passed);
    expect(warningsOf(world)).toEqual(withheld.map((name) => expect.stringContaining(`${name} was withheld`)));
  });

  test("nothing of the host enters unasked, nor the proxies that the engine's client would add", async () => {
    const world = new World(engine);
    const proxy = 'http://user:planted@127.0.0.1:9';
    const config = JSON.stringify({
      proxies: { default: { httpProxy: proxy, httpsProxy: proxy, noProxy: 'planted' } },
    });
    writeFiles(world.dir, { 'client/config.json': config });
    withHostVariables({
      DOCKER_CONFIG: join(world.dir, 'client'),
      http_proxy: proxy,
      FTP_PROXY: proxy,
      HOST_ONLY: 'planted',
    });
    const bare = execFileSync(engine.binary, ['run', '--rm', '--network=none', engine.images.ash, 'env'], {
      encoding: 'utf8',
    });
    expect(bare).toContain(proxy);

    expect(JSON.stringify(await variablesIn(world.box()))).not.toContain('planted');
    const { Config, Mounts } = storedConfig(world);
    expect(JSON.stringify(Config)).not.toContain('planted');
    expect(Mounts.map(({ Destination }) => Destination).sort()).toEqual([
      '/dev/.sandkeeper-host',
      '/root',
      '/workspace',
    ]);
  });

  test("cwd is the first directory, ~ is the sandbox's home, and the image's own leaves no trace", async () => {
    const world = new World(engine);
    const image = imageWith(world, { changes: ['WORKDIR /workspace/app'] });
    const supervisor = world.supervisor({ sandbox: { image, cwd: '~/a project' } });
    expect(await printed(supervisor.sandbox('key'), 'pwd; ls /workspace')).toBe('/root/a project');
  });
});
