import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { loadHermesConfig } from '../../../dist/hermes/index.js';
import { createSupervisor } from '../../../dist/index.js';
import { load, proxyFiles, sample, terminal } from '../../support/hermes.js';
import { writeFiles } from '../../support/inside.js';
import { failureOf, scratchFolder } from '../../support/world.js';

const SECRET = 'dummy-secret-value';
const CONFIG = sample('config.yaml');
const DOTENV = sample('settings.env');

const loadTerminal = (lines, options) => load({ 'config.yaml': terminal(...lines) }, options);
const sandboxOf = async (lines, options) => (await loadTerminal(lines, options)).options.sandbox;
const bind = (source, target, readOnly = false) => ({ source, target, readOnly, relabel: false });

/** The options as plain data. */
const plain = ({ options: { backend, hostEnv: _, ...rest } }) => ({ ...rest, backend: backend.settings });

const SAMPLE_OPTIONS = {
  profile: 'default',
  stateDir: '/srv/sandboxes/sandkeeper',
  backend: { extraArgs: ['-v', '/srv/models:/models'], snapCompat: true, pathMap: [] },
  reaper: false,
  retention: { idleMs: 60_000 },
  sandbox: {
    ...{ image: 'localhost/agent:1', entrypoint: 'image', lifetime: 'session', workspace: 'disk', user: 'host' },
    ...{ cwd: '/workspace/app', timeoutMs: 12_000, cpus: 1.5, memoryMb: 2048, diskMb: 10_240, shmMb: 256 },
    network: 'public',
    mounts: [bind('/srv/café data', '/data', true), bind('cache', '/cache')],
    env: { HOME: '/workspace', PORT: '8080' },
    forwardEnv: ['GITHUB_TOKEN'],
    passthroughEnv: ['NOTES_TOKEN'],
  },
};

describe('the mapping', () => {
  test("an empty home gives hermes' defaults on Docker, with a warning, and nothing is written", async () => {
    const loaded = await load({});
    expect(loaded.options.backend.name).toBe('docker');
    expect(plain(loaded)).toMatchObject({
      stateDir: join(loaded.home, 'sandboxes/sandkeeper'),
      reaper: true,
      retention: { idleMs: 300_000 },
    });
    expect(structuredClone(loaded.options.sandbox)).toEqual({
      image: 'nousresearch/hermes-sandbox:desktop',
      ...{ entrypoint: 'image', lifetime: 'persistent', workspace: 'disk', cwd: '/root', timeoutMs: 180_000 },
      ...{ cpus: 1, memoryMb: 5120, diskMb: 51_200, shmMb: 1024, network: 'public' },
      ...{ mounts: [], env: {}, forwardEnv: [], passthroughEnv: [] },
    });
    expect(loaded.warnings).toEqual([expect.stringContaining('has no config.yaml and no .env')]);
    expect(readdirSync(loaded.home)).toEqual([]);
  });

  test('every key means the same in config.yaml, in .env and in the environment', async () => {
    const env = Object.fromEntries([...DOTENV.matchAll(/^(\w+)=(.*)$/gm)].map(([, ...pair]) => pair));
    for (const loaded of [
      await load({ 'config.yaml': CONFIG }),
      await load({ '.env': DOTENV }),
      await load({ '.env': '' }, { env }),
    ]) {
      expect(plain(loaded)).toEqual(SAMPLE_OPTIONS);
      expect(loaded.warnings).toEqual([]);
      await createSupervisor(loaded.options).close();
    }
  });

  test('config.yaml wins over the environment, which wins over .env, and sources says which did', async () => {
    const { home, options, sources } = await load(
      {
        'config.yaml': terminal('timeout: 1', 'container_cpu:'),
        '.env': 'TERMINAL_TIMEOUT=3\nTERMINAL_CONTAINER_CPU=3\nTERMINAL_CONTAINER_MEMORY=300\n',
      },
      { env: { TERMINAL_TIMEOUT: '2', TERMINAL_CONTAINER_CPU: '2' } },
    );
    expect(options.sandbox).toMatchObject({ timeoutMs: 1000, cpus: 2, memoryMb: 300, diskMb: 51_200 });
    expect(sources).toMatchObject({
      'terminal.timeout': `${home}/config.yaml:2`,
      'terminal.container_cpu': 'the environment',
      'terminal.container_memory': `${home}/.env:3`,
      'terminal.container_disk': 'default',
    });
  });

  test.each([
    [true, true, 'persistent', 'disk'],
    [true, false, 'session', 'memory'],
    [false, true, 'session', 'disk'],
    [false, false, 'session', 'memory'],
  ])('across processes %s and persistent %s give %s on %s', async (across, persistent, lifetime, workspace) => {
    const lines = [`docker_persist_across_processes: ${across}`, `container_persistent: ${persistent}`];
    expect(await sandboxOf(lines)).toMatchObject({ lifetime, workspace });
  });

  test.each([
    ['""', 0],
    ['0', 0],
    ['2G', 2048],
    ['1.5gb', 1536],
    ['67108864', 64],
    ['100k', 1],
  ])('docker_shm_size %s is %d MB', async (written, shmMb) => {
    expect(await sandboxOf([`docker_shm_size: ${written}`])).toMatchObject({ shmMb });
  });

  test.each([
    ['.', '/root', 0],
    ['auto', '/root', 0],
    ['"~"', '~', 0],
    ['/opt/app', '/opt/app', 0],
    ['src/', '/root', 1],
    ['/home/someone/app', '/root', 1],
    ['/Users/someone', '/root', 1],
    ['C:\\Users\\someone', '/root', 1],
  ])('cwd %s starts commands in %s', async (written, cwd, warningCount) => {
    const { options, warnings } = await loadTerminal([`cwd: ${written}`]);
    expect(options.sandbox.cwd).toBe(cwd);
    expect(warnings).toHaveLength(warningCount);
  });

  test('the launch folder, or the host folder in cwd, is mounted on /workspace unless a volume is', async () => {
    const cwd = scratchFolder();
    mkdirSync(join(cwd, 'app'));
    const mounted = (...lines) => sandboxOf(['docker_mount_cwd_to_workspace: true', ...lines], { cwd });
    expect(await mounted()).toMatchObject({ cwd: '/workspace', mounts: [bind(cwd, '/workspace')] });
    expect(await mounted('cwd: app')).toMatchObject({ cwd: '/workspace', mounts: [bind(`${cwd}/app`, '/workspace')] });
    expect(await mounted('cwd: /workspace/x')).toMatchObject({ cwd: '/workspace/x', mounts: [{ source: cwd }] });
    expect((await mounted('docker_volumes: [/a:/workspace/]')).mounts).toEqual([bind('/a', '/workspace')]);
    expect((await mounted('docker_volumes: [/a:/workspace-old]')).mounts).toHaveLength(2);
  });

  test.each(['/root/project', '/srv/no-such-folder'])(
    'mounting the launch folder in place of %s is said',
    async (cwd) => {
      const { warnings } = await loadTerminal(['docker_mount_cwd_to_workspace: true', `cwd: ${cwd}`], {
        cwd: '/launch',
      });
      expect(warnings).toEqual([expect.stringMatching(/config.yaml:3\) is not mounted.* \/launch/)]);
    },
  );

  test('the home comes from HERMES_HOME or HOME, a profile from its folder, and paths from the given cwd', async () => {
    const HOME = writeFiles(scratchFolder(), {
      '.hermes/config.yaml': terminal('sandbox_dir: ~/boxes', 'docker_volumes: [~/a:/a, ./b:/b, "D:\\\\c:/c"]'),
      '.hermes/profiles/work/config.yaml': terminal('timeout: 7'),
    });
    expect((await loadHermesConfig({ env: { HOME }, cwd: '/launch' })).options).toMatchObject({
      profile: 'default',
      stateDir: `${HOME}/boxes/sandkeeper`,
      sandbox: { mounts: [bind(`${HOME}/a`, '/a'), bind('/launch/b', '/b'), bind('D:\\c', '/c')] },
    });
    const env = { HOME, HERMES_HOME: '~/.hermes/profiles/work/' };
    expect((await loadHermesConfig({ env })).options).toMatchObject({ profile: 'work', sandbox: { timeoutMs: 7000 } });
  });

  test('hostEnv has the shell first and then .env, follows the shell, and shows no value when logged', async () => {
    const env = { BOTH: 'shell', EMPTY: '' };
    const { options, sources, home } = await load(
      { '.env': `BOTH=file\nEMPTY=${SECRET}\n`, 'config.yaml': terminal('docker_forward_env: [BOTH, EMPTY, LATER]') },
      { env },
    );
    env.LATER = 'rotated';
    expect({ ...options.hostEnv }).toEqual({ BOTH: 'shell', EMPTY: SECRET, LATER: 'rotated' });
    expect(sources).toMatchObject({ 'hostEnv.BOTH': 'the environment', 'hostEnv.EMPTY': `${home}/.env:2` });
    expect(inspect({ options, sources }, { depth: 9 })).not.toContain(SECRET);
  });

  test('config.yaml may refer to variables; one that is not set stays, with a warning', async () => {
    const [a, b, c] = ['A', 'env:B', 'C'].map((name) => `$\{${name}}`);
    const { options, warnings } = await load(
      { 'config.yaml': terminal(`timeout: ${a}`, 'docker_env:', `  X: ${b}-${c}-$A`), '.env': `B=${a}0` },
      { env: { A: '5' } },
    );
    expect(options.sandbox).toMatchObject({ timeoutMs: 5000, env: { X: `50-${c}-$A` } });
    expect(warnings).toEqual([expect.stringContaining(`config.yaml:4 refers to ${c}`)]);
  });

  test('docker_env keeps each value as it was written', async () => {
    const { env } = await sandboxOf(['docker_env: {V: 3.10, MASK: 022, y: no, DAY: 2020-01-02, E: "", T: "a\\nb"}']);
    expect(env).toEqual({ V: '3.10', MASK: '022', y: 'no', DAY: '2020-01-02', E: '', T: 'a\nb' });
  });

  test('local is used only when named, says that it does not isolate, and reads no key for containers', async () => {
    const { options, warnings } = await loadTerminal(['backend: local', 'container_cpu: lots'], { cwd: '/launch' });
    expect(options.backend.name).toBe('local');
    expect(options.sandbox).toEqual({ cwd: '/launch', timeoutMs: 180_000, passthroughEnv: [] });
    expect(warnings).toEqual([expect.stringContaining('no isolation')]);
    expect((await loadTerminal(['env_type: local'])).options.backend.name).toBe('local');
  });

  test.each(['ssh', 'modal', 'daytona', 'singularity'])('the %s backend is an error that names ours', async (name) => {
    const { message } = await failureOf(load({}, { env: { TERMINAL_ENV: name } }));
    expect(message).toMatch(/^TERMINAL_ENV \(the environment\) must be "sandkeeper", "docker" or "local"/);
  });

  test("backend: sandkeeper is Docker, with hermes' skills and uploads mounted", async () => {
    const loaded = await load({ 'config.yaml': CONFIG.replace('backend: docker', 'backend: sandkeeper') });
    const { mounts } = loaded.options.sandbox;
    const shared = mounts.splice(SAMPLE_OPTIONS.sandbox.mounts.length);
    expect([plain(loaded), loaded.options.backend.name]).toEqual([SAMPLE_OPTIONS, 'docker']);
    const skills = { source: join(loaded.home, 'skills'), target: '/root/.hermes/skills' };
    expect(shared[0]).toEqual({ ...skills, readOnly: true, optional: true });
    expect(shared.slice(1).filter(({ source, readOnly }) => !readOnly || !/\/cache\/\w+$/.test(source))).toEqual([]);
    expect((await load({}, { env: { TERMINAL_ENV: 'sandkeeper' } })).options.backend.name).toBe('docker');
  });

  test('an unknown key that is near no other gets the list, and no guess', async () => {
    const { warnings } = await loadTerminal(['colour: blue']);
    expect(warnings).toEqual([expect.stringMatching(/not applied\. sandkeeper reads: backend, .*docker_image/)]);
  });

  test('its own options are checked', async () => {
    expect((await failureOf(loadHermesConfig({ hoem: '/x' }))).message).toContain('Did you mean "home"?');
  });
});

describe('files as people save them', () => {
  const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
  const savings = {
    'a BOM and CRLF': (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`,
    'CR alone': (text) => text.replaceAll('\n', '\r'),
    'UTF-16': utf16,
    'big-endian UTF-16': (text) => utf16(text).swap16(),
    'Latin-1': (text) => Buffer.from(text, 'latin1'),
    'UTF-16 and CRLF': (text) => utf16(text.replaceAll('\n', '\r\n')),
    'comments and blank lines': (text) => `# mine\n${text.replaceAll('\n', '  # note\n\n')}`,
    'trailing spaces and no last line end': (text) => text.replaceAll('\n', ' \n').trimEnd(),
    'True and False': (text) => text.replaceAll('true', 'True').replaceAll('false', 'FALSE'),
    'yes and off': (text) => text.replaceAll('true', 'yes').replaceAll('false', 'off'),
    '1 and 0': (text) => text.replaceAll('true', '1').replaceAll('false', '0'),
    'other spellings of numbers': (text) =>
      text.replace('12\n', '12.0\n').replace('10240', '10_240').replace('2048', '2.048e+3').replace('60\n', '+60\n'),
  };
  const cases = [
    ...Object.entries(savings).flatMap(([how, save]) => [
      ['config.yaml', how, save(CONFIG)],
      ['.env', how, save(DOTENV)],
    ]),
    ['config.yaml', 'a BOM and then Latin-1', Buffer.concat([Buffer.from('\ufeff'), Buffer.from(CONFIG, 'latin1')])],
    ['config.yaml', 'everything quoted', CONFIG.replace(/(: |- )(.+)/g, '$1"$2"')],
    ['config.yaml', 'document markers', `%YAML 1.1\n---\n${CONFIG}...\n`],
    ['config.yaml', 'a list as quoted JSON', CONFIG.replace('\n  - GITHUB_TOKEN', ` '["GITHUB_TOKEN"]'`)],
    ['config.yaml', 'a merged anchor', `${CONFIG.replace('terminal:', 'base: &id001')}terminal:\n  <<: *id001\n`],
    ['config.yaml', "Python's tags", CONFIG.replace('docker_forward_env:', '$& !!python/tuple')],
    ['.env', 'export and single quotes', DOTENV.replace(/^(\w+)=(.*)$/gm, "export $1='$2'")],
    ['.env', 'double quotes', DOTENV.replace(/=(.*)$/gm, (_, value) => ` = ${JSON.stringify(value)} # note`)],
    ['.env', 'a value over two lines', DOTENV.replace(/=(\["-v",)(.*)/, "='$1\n$2'")],
  ];
  test.each(cases)('%s with %s gives the same options', async (name, _, content) => {
    const loaded = await load({ [name]: content });
    expect(plain(loaded)).toEqual(SAMPLE_OPTIONS);
    expect(loaded.warnings).toEqual([]);
  });

  test.each([
    ['Latin-1 that a guess would take for Shift JIS', Buffer.from('Größe', 'latin1'), 'Größe'],
    ['the bytes in which Windows-1252 differs from Latin-1', Buffer.from([0x80, 0x93, 0xe9]), '\x80\x93é'],
    ['UTF-8 beyond the basic plane', Buffer.from('张😀'), '张😀'],
  ])('a value in %s is read as hermes reads it', async (_, bytes, value) => {
    const { options } = await load({ '.env': Buffer.concat([Buffer.from('A='), bytes]) });
    expect(options.hostEnv.A).toBe(value);
  });

  test('a long config.yaml of comments and prose loads', async () => {
    const padding = `${'# ---------- one, two: [three]\n'.repeat(2000)}prompt: |\n${'  Be brief, and kind.\n'.repeat(9000)}`;
    expect(plain(await load({ 'config.yaml': padding + CONFIG }))).toEqual(SAMPLE_OPTIONS);
  });

  test.each(['None', 'null', ''])('%j is read as unset, for every key and in every place', async (word) => {
    const { sandbox } = (await load({})).options;
    // An empty size has a meaning of its own.
    const withoutSize = (text) => (word === '' ? text.replace(/.*shm_size.*\n/i, '') : text);
    const names = [...withoutSize(DOTENV).matchAll(/^\w+/gm)].map(([name]) => name);
    const keys = [...CONFIG.matchAll(/^ {2}(?!default)(\w+):/gm)].map(([, key]) => key);
    for (const loaded of [
      await load({ 'config.yaml': terminal(...keys.map((key) => `${key}: ${word}`)) }),
      await load({ 'config.yaml': `terminal: ${word}\nproxy: ${word}\n` }),
      await load({ '.env': names.map((name) => `${name}=${word}\n`).join('') }),
      await load({ '.env': '' }, { env: Object.fromEntries(names.map((name) => [name, word])) }),
    ]) {
      expect(loaded.options.sandbox).toEqual(sandbox);
      expect(loaded.warnings).toEqual([]);
    }
  });

  test('.env values keep their hashes, equals signs and line breaks', async () => {
    const dotenv = `A=a#b=c\nB=#x\nC= # none\nD="x\\ny # z"\nE='x\\ny\\'\nF="one\nTERMINAL_ENV=ssh\n"\n`;
    expect({ ...(await load({ '.env': dotenv })).options.hostEnv }).toEqual({
      ...{ A: 'a#b=c', B: '#x', C: '', D: 'x\ny # z', E: 'x\\ny\\' },
      F: 'one\nTERMINAL_ENV=ssh\n',
    });
  });

  test('.env refers to variables inside any quotes, as it does in hermes', async () => {
    const dotenv = `TERMINAL_DOCKER_VOLUMES='["$\{HOME}/a:/a"]'`;
    const { options } = await load({ '.env': dotenv }, { env: { HOME: '/home/me' } });
    expect(options.sandbox.mounts).toEqual([bind('/home/me/a', '/a')]);
  });

  test("the keys for hermes' own shell and display pass in silence", async () => {
    const keys = ['degraded_mode', 'temp_dir', 'font_family', 'daemon_term_grace_seconds', 'home_mode'];
    const lines = [...keys, 'oneshot_completion_wait_seconds'].map((key) => `${key}: 1`);
    expect((await loadTerminal(lines)).warnings).toEqual([]);
  });

  test('of two terminal blocks the later counts, as in hermes, and a warning names what is lost', async () => {
    const { home, options, warnings } = await load({
      'config.yaml': terminal('docker_network: false', 'timeout: 1') + terminal('timeout: 2'),
    });
    expect(options.sandbox).toMatchObject({ network: 'public', timeoutMs: 2000 });
    expect(warnings).toEqual([
      `terminal is written at ${home}/config.yaml:1 and again at ${home}/config.yaml:4. Only the later counts, so these are not applied: docker_network.`,
    ]);
  });

  test.each([
    ['config.yaml', terminal('docker_netwrok: false'), /config.yaml:2\).*nearest is docker_network/],
    ['config.yaml', 'terminal:\ndocker_network: false\n', /config.yaml:2\).*indented under "terminal:"/],
    ['config.yaml', 'proxy:\n  enable: true\n', /config.yaml:2\).*nearest is enabled/],
    ['config.yaml', 'proxy:\nenabled: true\n', /config.yaml:2\).*indented under "proxy:"/],
    ['config.yaml', 'proxy.enabled: true\n', /config.yaml:1\).*indented under "proxy:"/],
    ['config.yaml', 'Terminal:\n  docker_network: false\n', /config.yaml:1\).*"terminal"/],
    ['config.yaml', terminal('docker_network: false', 'docker_network: true'), /yaml:2 and again at .*yaml:3/],
    ['.env', 'TERMINAL_DOCKER_NETWORK=0\nTERMINAL_DOCKER_NETWORK=1\n', /env:1 and again at .*env:2/],
    ['.env', 'TERMINAL_DOCKER_NETWROK=0\n', /env:1\).*nearest is TERMINAL_DOCKER_NETWORK/],
    ['.env', 'terminal_docker_network=0\n', /env:1\).*nearest is TERMINAL_DOCKER_NETWORK/],
  ])('hardening is never dropped in silence: %s with %j', async (name, content, warning) => {
    expect((await load({ [name]: content })).warnings).toEqual([expect.stringMatching(warning)]);
  });

  test('one bad entry in a list or a map is skipped, with a warning that has its line and no secret', async () => {
    const { options, warnings } = await loadTerminal([
      ...['docker_volumes:', '- /no-colon', '- /a:/a', '- /b:/a', '- {source: /c}'],
      ...['docker_forward_env:', '- GOOD', `- BAD=${SECRET}`, '-'],
      ...['docker_env:', `  1BAD: ${SECRET}`, `  NESTED: [${SECRET}]`, '  GOOD: x'],
      ...['docker_extra_args:', '- --pids-limit', '- 512', '- [x]'],
    ]);
    expect(options.sandbox).toMatchObject({ mounts: [bind('/a', '/a')], forwardEnv: ['GOOD'] });
    expect(options.sandbox.env).toEqual({ GOOD: 'x' });
    expect(options.backend.settings.extraArgs).toEqual(['--pids-limit', '512']);
    const lines = warnings.map((warning) => Number(/config.yaml:(\d+)\).* The entry was skipped\.$/.exec(warning)[1]));
    expect(lines.sort((a, b) => a - b)).toEqual([3, 5, 6, 9, 10, 12, 13, 18]);
    expect(warnings.join()).not.toContain(SECRET);
  });

  test.each([
    `docker_forward_env: [${SECRET}]`,
    `docker_forward_env: ["TOKEN: ${SECRET}"]`,
    `docker_forward_env: ["$\{TOKEN}"]`,
    `env_passthrough: '["$\{LIKE_A_NAME}"]'`,
    `docker_env: {TOKEN:${SECRET}}`,
    `docker_env: {TOKEN=${SECRET}}\n  docker_env: {}`,
  ])('a secret in place of a name is skipped, and shown nowhere: %j', async (line) => {
    const loaded = await loadTerminal([line], { env: { TOKEN: SECRET, LIKE_A_NAME: 'dummy_secret_value' } });
    expect(loaded.warnings).toEqual([expect.stringContaining('config.yaml:2')]);
    expect(inspect(loaded, { depth: 9 })).not.toMatch(/dummy.secret/);
  });

  test('a skipped volume gets advice that works in this file', async () => {
    const { warnings } = await loadTerminal(['docker_volumes: ["/a:/a:ro,rslave"]']);
    expect(warnings).toEqual([expect.stringContaining('docker_extra_args')]);
  });
});

describe('what is refused', () => {
  test.each([
    ['docker_network: flase', 'true or false'],
    ['docker_network: [false]', 'a single value'],
    ['docker_run_as_host_user: 2', 'true or false'],
    ['container_memory: 4g', 'a plain number (MB)'],
    ['container_memory: 5,120', 'a comma may mark decimals or thousands'],
    ['container_memory: 5.120', 'a whole number'],
    ['container_memory: 4.000', 'a point may mark decimals or thousands'],
    ['container_memory: 0512', 'octal'],
    ['container_disk: -1', '0 or more'],
    ['container_cpu: 0.001', '0.01 or more'],
    ['container_cpu: .inf', 'a plain number (cores)'],
    ['timeout: 1:30', 'base 60'],
    ['timeout: 0', 'above 0'],
    ['docker_shm_size: big', 'a size such as'],
    ['docker_image: --privileged', 'an image reference'],
    ['docker_extra_args: --read-only', 'not a JSON list'],
    ['docker_extra_args: [read-only]', 'neither a flag'],
    ['docker_extra_args: [--net, host]\n  docker_network: false', 'docker_network is off'],
    ['docker_volumes: {/a: /b}', 'must be a list'],
  ])('%s, with the key, the file, the line and the cause', async (line, cause) => {
    const error = await failureOf(loadTerminal(['backend: docker', line]));
    expect(error.code).toBe('INVALID_OPTION');
    expect(error.message).toMatch(new RegExp(`^terminal\\.${line.split(':')[0]} \\(/.*/config\\.yaml:3\\)`));
    expect(error.message).toContain(cause);
  });

  test.each([
    ['.env', 'A=1\nTERMINAL_DOCKER_NETWORK=maybe', /^TERMINAL_DOCKER_NETWORK \(.*\.env:2\) must be true or false/],
    ['.env', 'A=1\nTERMINAL_DOCKER_NETWORK: false', /^TERMINAL_DOCKER_NETWORK \(.*\.env:2\) can't be read/],
    ['.env', `TERMINAL_DOCKER_ENV="{"A": "${SECRET}"}"`, /^TERMINAL_DOCKER_ENV \(.*\.env:1\) can't be read/],
    ['.env', `TERMINAL_DOCKER_ENV={'A': '${SECRET}'}`, /^TERMINAL_DOCKER_ENV \(.*\.env:1\) .*not a JSON/],
    ['.env', `TERMINAL_ENV=dockerAPI_KEY=${SECRET}`, /^TERMINAL_ENV \(.*\.env:1\) .*another setting/],
    ['.env', `TERMINAL_TIMEOUT="5\nA=${SECRET}\nB=x"`, /^TERMINAL_TIMEOUT \(.*\.env:1\) .*another setting/],
    ['config.yaml', terminal('docker_volumes: [', '"/a:/a"', ']'), /config\.yaml:3 .*sufficiently indented/],
    ['config.yaml', `a:\n  b: "one\n${SECRET}"\n`, /config\.yaml:2 .*indent its later lines/],
    ['config.yaml', `key: "\\U${SECRET}"\n`, /config\.yaml:1 .*Invalid escape sequence\. /],
    ['.env', 'A=1\n\0', /\.env:2 holds a NUL/],
    ['config.yaml', `a: 1\nkey: "${SECRET}" x\n`, /config\.yaml:2 can't be parsed/],
    ['config.yaml', `a: 1\nkey: |${SECRET}\n`, /config\.yaml:2 can't be parsed/],
    ['config.yaml', `a: 1\nkey: !${SECRET}!x y\n`, /config\.yaml:2 can't be parsed/],
    ['config.yaml', `a: 1\nkey: *${SECRET}\n`, /config\.yaml:2: an alias/],
    ['config.yaml', 'terminal:\n\tdocker_network: false\n', /config\.yaml:2 can't be parsed: Tabs/],
    ['config.yaml', 'a: 1\n---\nterminal: {}\n', /config\.yaml:2 .*second document/],
    ['config.yaml', 'terminal: docker\n', /^terminal \(.*config\.yaml:1\) must be a block/],
    ['config.yaml', '```yaml\nterminal: {}\n```\n', /config\.yaml:1 .*Markdown fence/],
    ['config.yaml', '- terminal\n', /config\.yaml:1 must hold keys/],
    ['config.yaml', 'a: &a [*a]\n', /config\.yaml:1: an alias/],
    ['config.yaml', 'proxy:\n  enabled: ture\n', /^proxy\.enabled \(.*config\.yaml:2\)/],
  ])('%s with %j, without quoting a secret', async (name, content, message) => {
    const error = await failureOf(load({ [name]: content }));
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(message) });
    expect(inspect(error)).not.toContain(SECRET);
  });

  const doubling = (first, next) => [first, ...Array.from({ length: 60 }, (_, n) => next(n))].join('\n');
  test.each([
    ['a huge config.yaml', 'config.yaml', '# padding\n'.repeat(200_000), 'over 1 MiB'],
    ['a dense config.yaml', 'config.yaml', `a: [${'1,'.repeat(400_000)}]`, 'too many values'],
    ['a huge .env', '.env', 'A=b\n'.repeat(300_000), 'over 1 MiB'],
    ['an alias bomb', 'config.yaml', doubling('a0: &a0 [x]', (n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`), '4 MiB'],
    [
      'a merge bomb',
      'config.yaml',
      doubling('a0: &a0 {x: 1}', (n) => `a${n + 1}: &a${n + 1} {<<: [*a${n}, *a${n}]}`),
      '4 MiB',
    ],
    ['a reference bomb', '.env', doubling('A0=x', (n) => `A${n + 1}=$\{A${n}}$\{A${n}}`), '4 MiB'],
    ['endless nesting', 'config.yaml', `a: ${'['.repeat(20_000)}${']'.repeat(20_000)}`, 'config.yaml:1'],
  ])('%s', async (_, name, content, cause) => {
    const error = await failureOf(load({ [name]: content }));
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringContaining(cause) });
  });

  test('a pipe in place of config.yaml, without waiting for a writer', async () => {
    const home = scratchFolder();
    execFileSync('mkfifo', [join(home, 'config.yaml')]);
    expect((await failureOf(loadHermesConfig({ home, env: {} }))).message).toContain('not a regular file');
  });
});

describe("iron-proxy's files", () => {
  const loadProxy = (files, more = '') =>
    load({ 'config.yaml': `proxy:\n  enabled: true\n${more}`, ...proxyFiles('172.17.0.1:7000'), ...files });

  test('give the address, the certificate, and each token under all its names', async () => {
    const { home, options, warnings, sources } = await loadProxy({});
    expect(options.sandbox.egress).toEqual({
      proxyUrl: 'http://172.17.0.1:7000',
      httpProxyUrl: 'http://172.17.0.1:7001',
      caCertPath: `${home}/proxy/ca.crt`,
      enforce: true,
      tokens: {
        ...{ OPENAI_API_KEY: 'stand-in-one', HERMES_PROXY_TOKEN_OPENAI_API_KEY: 'stand-in-one' },
        ...{ GEMINI_API_KEY: 'stand-in-two', HERMES_PROXY_TOKEN_GEMINI_API_KEY: 'stand-in-two' },
        GOOGLE_API_KEY: 'stand-in-two',
      },
    });
    expect(options.sandbox.env).toEqual({ HERMES_EGRESS_PROXY: '1' });
    expect(warnings).toEqual([]);
    expect(JSON.stringify(sources)).not.toContain('stand-in');
  });

  test.each([
    ['{http_listen: "10.0.0.1:7101", tunnel_listen: "10.0.0.1:7100"}', 'http://10.0.0.1:7100'],
    ['{http_listen: ":7200", tunnel_listen: ""}', 'http://127.0.0.1:7200'],
    ['{tunnel_listen: "[fd00::1]:7300"}', 'http://[fd00::1]:7300'],
    ['{}', 'http://127.0.0.1:7400'],
  ])('the listeners %s give %s', async (block, proxyUrl) => {
    const { options } = await loadProxy({ 'proxy/proxy.yaml': `proxy: ${block}` }, '  tunnel_port: 7400\n');
    expect(options.sandbox.egress.proxyUrl).toBe(proxyUrl);
  });

  test('are not used unless the proxy is enabled and there is a network', async () => {
    expect((await load(proxyFiles(':7000'))).options.sandbox).not.toHaveProperty('egress');
    const { options, warnings } = await loadProxy({}, terminal('docker_network: false'));
    expect(options.sandbox.network).toBe(false);
    expect(options.sandbox).not.toHaveProperty('egress');
    expect(warnings).toEqual([expect.stringContaining('no network')]);
  });

  test('mappings.json with a BOM, CRLF, tabs and stray spaces gives the same tokens', async () => {
    const saved = sample('mappings.json')
      .replaceAll('  ', '\t')
      .replaceAll('\n', '\r\n')
      .replace(/(KEY|-one)"/g, '$1 "');
    const { egress } = (await loadProxy({ 'proxy/mappings.json': `\ufeff${saved}` })).options.sandbox;
    expect(egress.tokens).toEqual((await loadProxy({})).options.sandbox.egress.tokens);
  });

  test('one bad mapping is skipped, and a missing pid file is a warning', async () => {
    const { options, warnings } = await loadProxy({
      'proxy/mappings.json': sample('mappings.json').replace('OPENAI_API_KEY', 'not a name'),
      'proxy/iron-proxy.pid': undefined,
    });
    expect(new Set(Object.values(options.sandbox.egress.tokens))).toEqual(new Set(['stand-in-two']));
    expect(warnings).toEqual([expect.stringContaining('mappings.json:6'), expect.stringContaining('egress start')]);
  });
});

describe('a setting that isolates', () => {
  const INTERNAL = 'proxy:\n  enabled: true\n  docker_internal_network: true\n';

  test('is refused, with its place, if it can not be applied', async () => {
    const failures = [
      [
        { 'config.yaml': INTERNAL, ...proxyFiles('127.0.0.1:9090') },
        /proxy.docker_internal_network \(.*config.yaml:3\)/,
      ],
      [{ 'config.yaml': terminal('container_network: allowlist') }, /terminal.container_network \(.*config.yaml:2\)/],
      [{ '.env': 'TERMINAL_CONTAINER_NETWORK=allowlist' }, /terminal.container_network \(.*env:1\)/],
      [{ 'config.yaml': terminal('docker_runtime: runsc --privileged') }, /docker_runtime .*such as runsc/],
    ];
    for (const [files, message] of failures)
      expect(await failureOf(load(files))).toMatchObject({ code: 'INVALID_OPTION', message });
  });

  test('is honoured where it can be', async () => {
    const offline = await load({ 'config.yaml': INTERNAL + terminal('container_network: "off"') });
    expect(offline.options.sandbox.network).toBe(false);
    const hardened = await loadTerminal(['docker_runtime: runsc', 'docker_readonly: true']);
    expect([plain(hardened).backend.extraArgs, hardened.warnings]).toEqual([['--runtime=runsc', '--read-only'], []]);
  });
});
