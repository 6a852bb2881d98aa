import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { loadHermesConfig } from '../../../dist/hermes/index.js';
import { createSupervisor } from '../../../dist/index.js';
import { proxyFiles, sample, terminal } from '../../support/hermes.js';
import { writeFiles } from '../../support/inside.js';
import { engines, failureOf, PACKAGE_ROOT, scratchFolder, World } from '../../support/world.js';

/** A hermes home for the world's profile and engine, and a sandbox made from its options as they come. */
async function start(world, files, env) {
  const home = writeFiles(join(world.dir, 'profiles', world.profile), files);
  const { binary, images } = world.engine;
  const { options, warnings } = await loadHermesConfig({
    home,
    cwd: world.dir,
    env: { HERMES_DOCKER_BINARY: binary, TERMINAL_DOCKER_IMAGE: images.bash, ...env },
  });
  const supervisor = createSupervisor(options);
  onTestFinished(() => supervisor.close());
  return { home, warnings, box: supervisor.sandbox('chat:1') };
}

/** A port of our own that accepts connections, as the proxy's would. */
async function listeningPort(onData = () => {}) {
  const serve = (socket) => socket.on('error', () => {}).once('data', (bytes) => socket.destroy() && onData(bytes));
  const server = createServer(serve).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close());
  return server.address().port;
}

const proxyConfig = (port, enforce) =>
  `proxy:\n  enabled: true\n  tunnel_port: ${port}\n  enforce_on_docker: ${enforce}\n`;

describe.each(engines)('on $name', (engine) => {
  test("a loaded configuration runs a command as it says, and leaves hermes' folders as they were", async () => {
    const world = new World(engine);
    writeFiles(world.dir, { 'a/file': 'volume', 'b/file': 'argument', 'boxes/docker/default/home/old': 'old' });
    const sandboxDir = join(world.dir, 'boxes');
    chmodSync(sandboxDir, 0o755);
    const { box, warnings } = await start(
      world,
      {
        '.env':
          '\ufeffexport FROM_FILE="file value"\r\nFROM_SHELL=loses\r\nUNASKED=x\r\nTERMINAL_DOCKER_NETWORK=off\r\n',
        'config.yaml': terminal(
          ...['backend: docker', 'sandbox_dir: boxes', 'docker_shm_size: 32m', 'container_memory: 256.0'],
          `docker_volumes: '["./a:/a:ro"]'`,
          `docker_extra_args: [-v, "${world.dir}/b:/b"]`,
          'docker_env: {HOME: /workspace, PORT: 8080}',
          'docker_forward_env: [FROM_FILE, FROM_SHELL]',
        ),
      },
      { FROM_SHELL: 'shell value', TERMINAL_DOCKER_VOLUMES: 'None' },
    );
    expect(warnings).toEqual([]);
    const { stdout } = await box.exec(`
      echo "$PWD $HOME $PORT $FROM_FILE, $FROM_SHELL, [$UNASKED] $(cat /a/file) $(cat /b/file)"
      ls /sys/class/net; touch /a/new 2>/dev/null || echo read-only; grep -o 'size=32768k' /proc/mounts`);
    expect(stdout).toBe(
      '/root /workspace 8080 file value, shell value, [] volume argument\nlo\nread-only\nsize=32768k\n',
    );
    const [{ HostConfig }] = JSON.parse(world.cli('container', 'inspect', world.containers()[0].id));
    expect(HostConfig.Memory).toBe(256 * 1024 * 1024);
    expect(readdirSync(sandboxDir).sort()).toEqual(['docker', 'sandkeeper']);
    expect(statSync(sandboxDir).mode & 0o777).toBe(0o755);
    expect(readdirSync(join(sandboxDir, 'docker'), { recursive: true })).toHaveLength(3);
  });

  test('launched in the folder around its home, the sandbox sees neither .env nor our state', async () => {
    const world = new World(engine);
    const { box } = await start(world, {
      'config.yaml': terminal('docker_mount_cwd_to_workspace: true'),
      '.env': 'A=b',
    });
    expect((await box.exec('find /workspace')).stdout).toBe('/workspace\n');
  });

  test('a mount on /workspace in docker_extra_args takes the place of ours and of the launch folder', async () => {
    const world = new World(engine);
    writeFiles(world.dir, { 'project/file': 'mine' });
    const lines = ['docker_mount_cwd_to_workspace: true', `docker_extra_args: [-v, "${world.dir}/project:/workspace"]`];
    const { box } = await start(world, { 'config.yaml': terminal(...lines) });
    expect((await box.exec('cat file')).stdout).toBe('mine');
  });

  test.each([
    (path) => `docker_volumes: ["${path}:/a"]`,
    (path) => `docker_extra_args: [--mount, "type=bind,source=${path},target=/a"]`,
  ])('a missing source is named, with the fix (%#)', async (lineFor) => {
    const world = new World(engine);
    const path = join(world.dir, 'missing');
    const { box } = await start(world, { 'config.yaml': terminal(lineFor(path)) });
    expect((await failureOf(box.exec('true'))).message).toMatch(
      new RegExp(`${path}(, which)? does not exist. Create it`),
    );
  });

  test.each(['--network=none', '--net, none'])('the network may be turned off a second time by %s', async (flag) => {
    const config = terminal('docker_network: false', `docker_extra_args: [${flag}, --hostname, kept]`);
    const { box } = await start(new World(engine), { 'config.yaml': config });
    expect((await box.exec('hostname; ls /sys/class/net')).stdout).toBe('kept\nlo\n');
  });

  test('docker_readonly leaves the image read-only, and the workspace writable', async () => {
    const { box } = await start(new World(engine), { 'config.yaml': terminal('docker_readonly: true') });
    expect(await box.exec('touch /workspace/file && echo made; touch /etc/file')).toMatchObject({
      stdout: 'made\n',
      stderr: /Read-only file system/,
    });
  });

  test('the sandbox goes through iron-proxy, and gets its certificate and stand-ins and no real key', async () => {
    const asked = [];
    const port = await listeningPort((bytes) => asked.push(String(bytes).split('\r')[0]));
    const files = { 'config.yaml': proxyConfig(port, true), ...proxyFiles(`127.0.0.1:${port}`) };
    const { box } = await start(new World(engine), { ...files, '.env': 'OPENAI_API_KEY=dummy-real-key' });
    const { stdout } = await box.exec('echo $OPENAI_API_KEY $GOOGLE_API_KEY $HERMES_EGRESS_PROXY; cat $SSL_CERT_FILE');
    expect(stdout).toBe(`stand-in-one stand-in-two 1\n${files['proxy/ca.crt']}`);
    const tunnel = `printf 'CONNECT 203.0.113.7:443 HTTP/1.1\\r\\n\\r\\n' >&3; read -r <&3`;
    await box.exec(`exec 3<>/dev/tcp/127.0.0.1/\${HTTPS_PROXY##*:}; ${tunnel}`);
    expect(asked).toEqual(['CONNECT 203.0.113.7:443 HTTP/1.1']);
    expect((await box.exec('export -p; cat /proc/mounts')).stdout).not.toMatch(/dummy-real-key|ca\.key/);
  });

  const mappings = sample('mappings.json');
  test.each([
    ['proxy/proxy.yaml', 'missing', undefined],
    ['proxy/proxy.yaml', 'unparsable', 'proxy: [\n'],
    ['proxy/proxy.yaml', 'without a port', 'proxy:\n  tunnel_listen: localhost\n'],
    ['proxy/mappings.json', 'missing', undefined],
    ['proxy/mappings.json', 'empty', ''],
    ['proxy/mappings.json', 'cut short', mappings.slice(0, -8)],
    ['proxy/mappings.json', 'without tokens', '{"version": 1, "tokens": []}'],
    ['proxy/mappings.json', 'of a newer version', mappings.replace('1', '2')],
    ['proxy/ca.crt', 'missing', undefined],
    ['proxy/ca.crt', 'not a certificate', 'text'],
  ])('enforced egress refuses to start a sandbox when %s is %s', async (name, _, content) => {
    const world = new World(engine);
    const port = await listeningPort();
    const files = { 'config.yaml': proxyConfig(port, true), ...proxyFiles(`127.0.0.1:${port}`), [name]: content };
    const { box, warnings } = await start(world, files);
    expect((await failureOf(box.exec('true'))).code).toBe('EGRESS_REFUSED');
    expect(warnings).toEqual([expect.stringContaining(name)]);
    expect(warnings[0]).not.toContain('stand-in');
    expect(world.containers()).toEqual([]);
  });

  test('egress that is not enforced and has no files runs without the proxy, with a warning', async () => {
    const { box, warnings } = await start(new World(engine), {
      'config.yaml': proxyConfig(await listeningPort(), 'no'),
    });
    expect(warnings).toEqual([expect.stringContaining('run without the proxy')]);
    expect((await box.exec('echo "[$HTTPS_PROXY$HERMES_EGRESS_PROXY]"')).stdout).toBe('[]\n');
  });

  test("the core loads no YAML parser, and takes nothing from hermes' files or variables", () => {
    const world = new World(engine);
    const hooks = `export async function resolve(name, context, next) {
      const found = await next(name, context);
      if (/[/]node_modules[/]yaml[/]|[/]dist[/]hermes[/]/.test(found.url)) throw new Error('loads ' + name);
      return found;
    }`;
    writeFiles(world.dir, {
      '.hermes/config.yaml': terminal('docker_env: {LEAK: yaml}'),
      '.hermes/.env': 'TERMINAL_DOCKER_ENV={"LEAK": "dotenv"}',
      'hooks.mjs': hooks,
      'register.mjs': "import { register } from 'node:module'; register('./hooks.mjs', import.meta.url);",
      'host.mjs': world.hostSource(`
        say((await supervisor.sandbox('key').exec('echo "$PWD [$LEAK]"')).stdout);
        say(await import('${PACKAGE_ROOT}dist/hermes/index.js').catch((error) => error.message.slice(0, 5)));`),
    });
    const env = { HERMES_HOME: join(world.dir, '.hermes'), TERMINAL_CWD: '/tmp', HERMES_DOCKER_BINARY: '/missing' };
    const said = execFileSync(process.execPath, ['--import', './register.mjs', 'host.mjs'], {
      cwd: world.dir,
      env: { ...process.env, ...env },
      encoding: 'utf8',
    });
    // The second line shows that the hook does catch such an import.
    expect(said).toBe('"/workspace []\\n"\n"loads"\n');
  });
});

test("backend: local runs a command in the launch folder, whatever hermes' keys for containers say", async () => {
  const cwd = scratchFolder();
  const config = sample('config.yaml')
    .replace('backend: docker', 'backend: local')
    .replace(/.*(cwd|sandbox_dir):.*\n/g, '');
  const home = writeFiles(scratchFolder(), { 'config.yaml': config, '.env': 'NOTES_TOKEN=notes' });
  const supervisor = createSupervisor((await loadHermesConfig({ home, cwd, env: {} })).options);
  onTestFinished(async () => {
    await supervisor.stopAll();
    await supervisor.close();
  });
  await supervisor.sandbox('key').exec('echo "$NOTES_TOKEN" > made');
  expect(readFileSync(join(cwd, 'made'), 'utf8')).toBe('notes\n');
});

test('a key whose network was closed stays so until the configuration itself opens it', async () => {
  const world = new World(engines[0]);
  const interfaces = async (...lines) => {
    const { box } = await start(world, { 'config.yaml': terminal('backend: docker', ...lines) });
    const { stdout } = await box.exec('ls /sys/class/net');
    await box.stop();
    return stdout;
  };
  const seen = [
    await interfaces('docker_network: false'),
    await interfaces(),
    await interfaces('docker_network: true'),
  ];
  expect(seen.map((names) => names.includes('eth0'))).toEqual([false, false, true]);
});
