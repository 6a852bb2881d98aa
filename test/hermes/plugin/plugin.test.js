// The plug-in in the real hermes, through its own loader and tools. interface.py has what that release lacks.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { hermesAgent } from '../../../fixtures/hosts.js';
import { LAST_WORDS, offline, offlineWithModel } from '../../support/offline.js';
import { mainEngine, World } from '../../support/world.js';
import { CLI, hermesHome, python } from './hermes.js';

const SECRET = 'forwarded-secret-value';

beforeAll(() => void hermesAgent(), 900_000);

function setUp(terminal, world = new World(mainEngine)) {
  const given = { docker_image: mainEngine.images.debian, ...terminal };
  return { world, ...hermesHome(world.dir, world.profile, mainEngine, given) };
}

class Hermes {
  #calls = 0;

  constructor({ world, env }, { args = [], cwd = world.dir } = {}) {
    this.host = world.start(...offline(...python('driver.py'), ...args), { env, cwd });
  }

  eval(expression, values = {}) {
    const [{ child, said, ended }, id] = [this.host, ++this.#calls];
    child.stdin.write(`${JSON.stringify([id, expression, values])}\n`);
    return new Promise((resolve, reject) => {
      child.on('said', function check() {
        const reply = said.find((line) => line.id === id);
        if (!reply) return;
        child.off('said', check);
        reply.error ? reject(new Error(reply.error)) : resolve(reply.value);
      });
      ended.then(() => reject(new Error(`hermes ended: ${this.host.stderr}`)));
    });
  }

  tool = (name, input) => this.eval('tool(name, input)', { name, input });
  run = (command, more) => this.tool('terminal', { command, ...more });
  fire = (hook, given) => this.eval('plugins.invoke_hook(hook, **given)', { hook, given });
  in = (task, command) => this.eval('environments[task].execute(command, bounded_capture=True)', { task, command });

  /** The pids of its children, which are those of all its threads. */
  children() {
    const script = 'cat /proc/$0/task/*/children 2>/dev/null; :';
    return execFileSync('sh', ['-c', script, this.host.child.pid], { encoding: 'utf8' }).match(/\d+/g) ?? [];
  }
}

const isAlive = (pid) => existsSync(`/proc/${pid}/fd/2`);
const commandsIn = ({ world }) => world.cli('top', world.containers()[0].id, '-o', 'pid,args');

test('a turn of `hermes chat` runs a command and edits a file, and the sandbox outlives it', async () => {
  const { world, env } = setUp();
  const steps = [
    ['terminal', { command: 'echo "the answer is 41" >/workspace/answer; hostname' }],
    ['patch', { path: '/workspace/answer', old_string: '41', new_string: '42' }],
  ];
  const command = [...python('interface.py'), 'chat', '--quiet', '--toolsets=terminal,file', '--query=Go.'];
  const host = world.start(...offlineWithModel(steps, ...command), { env, cwd: world.dir });
  await host.ended;
  expect(host.said).toMatchObject([{ code: 0, printed: new RegExp(LAST_WORDS) }]);
  const [{ id, key, state }, ...others] = world.containers();
  expect({ key, state, others }).toMatchObject({ key: /^hermes-default-/, state: 'running', others: [] });
  expect(host.said[0].results[0]).toContain(world.cli('exec', id, 'hostname'));
  expect(world.cli('exec', id, 'cat', '/workspace/answer')).toBe('the answer is 42');
});

describe('in one hermes', () => {
  const terminal = { docker_env: { PLAIN: "it's set" }, docker_forward_env: ['TOKEN'], container_memory: 700 };
  const world = new World(mainEngine, afterAll);
  let setting, hermes;
  beforeAll(() => {
    setting = setUp(terminal, world);
    writeFileSync(join(setting.home, '.env'), `TOKEN=${SECRET}\n`);
    hermes = new Hermes(setting);
  });

  test('commands keep their directory and variables, and all go through one process', async () => {
    expect(await hermes.run('pwd')).toMatchObject({ output: '/root', exit_code: 0 });
    const bridges = hermes.children();
    await hermes.run(`mkdir "/workspace/it's é" && cd "/workspace/it's é" && export KEPT='$(a) b'`);
    expect(await hermes.run('pwd; echo "$KEPT" >&2; cd; exit 3')).toMatchObject({
      output: "/workspace/it's é\n$(a) b",
      exit_code: 3,
    });
    expect(bridges).toHaveLength(1);
    expect(hermes.children()).toEqual(bridges);
  });

  test('a command whose directory is gone does not run, and the next one does', async () => {
    await hermes.run('mkdir /tmp/gone && cd /tmp/gone && rmdir /tmp/gone');
    expect(await hermes.run('echo ran')).toMatchObject({ output: /\/tmp\/gone.*No such/ });
    expect(await hermes.run('pwd')).toMatchObject({ output: '/root' });
  });

  test('the terminal settings apply, and a forwarded secret is in no file of the sandbox', async () => {
    const look = `echo "$PLAIN \${#TOKEN}"; grep -rlsF "$TOKEN" /tmp /root /workspace /dev/.sandkeeper -D skip`;
    expect((await hermes.run(look)).output).toBe(`it's set ${SECRET.length}`);
    const [{ id }] = world.containers();
    expect(world.cli('inspect', '--format={{.HostConfig.Memory}}', id)).toBe(String(700 * 2 ** 20));
    expect(await hermes.eval('interface.providers["sandkeeper"].skip_container_guards')).toBe(true);
  });

  test("skills, uploads and a skill's variable reach the sandbox, which can't change the first two", async () => {
    writeFileSync(join(setting.home, 'skills/note'), 'skill ');
    writeFileSync(join(setting.home, 'cache/documents/note'), 'upload ');
    await hermes.eval('os.environ.update(FOR_SKILL="given")');
    const look = 'cat ~/.hermes/{skills,cache/documents}/note; echo $FOR_SKILL; touch ~/.hermes/skills/new';
    // The list belongs to the thread that loaded the skill.
    const register = 'sys.modules["tools.env_passthrough"].register_env_passthrough(["FOR_SKILL"])';
    const { output } = await hermes.eval(`${register} or tool("terminal", {"command": look})`, { look });
    expect(output).toMatch(/^skill upload given\n.*Read-only/);
  });

  test('the file tools write, read, patch and search', async () => {
    const [path, content] = ["/workspace/new/it's $HOME.txt", `one é\n${'filler\n'.repeat(200_000)}last\n`];
    expect(await hermes.tool('write_file', { path, content })).not.toHaveProperty('error');
    expect(await hermes.tool('patch', { path, old_string: 'one', new_string: 'two' })).toMatchObject({ success: true });
    expect(await hermes.tool('read_file', { path, limit: 1 })).toMatchObject({ content: /two é/ });
    const found = await hermes.tool('search_files', { pattern: '^last', path: '/workspace/new' });
    expect(found.matches).toMatchObject([{ path, line: 200_002 }]);
    const [{ id }] = world.containers();
    expect(world.cli('exec', id, 'stat', '--format=%s', path)).toBe(String(Buffer.byteLength(content)));
  });

  test('a background process outlives its command, and gives its output and exit code', async () => {
    const waiting = 'until [ -e /tmp/go ]; do sleep 0.1; done; echo finished; exit 7';
    const { session_id } = await hermes.run(waiting, { background: true });
    expect(await hermes.tool('process', { action: 'poll', session_id })).toMatchObject({ status: 'running' });
    await hermes.run('touch /tmp/go');
    const ended = await hermes.tool('process', { action: 'wait', session_id });
    expect(ended).toMatchObject({ status: 'exited', exit_code: 7, output: /finished/ });
  });

  test('an interrupt and a timeout kill the command and all that it started', async () => {
    const interrupted = hermes.run("echo 'setsid sleep 701 & sleep 702' | sh");
    await expect.poll(() => commandsIn(setting)).toMatch(/sleep 701.*sleep 702|sleep 702.*sleep 701/s);
    await hermes.eval('interrupt()');
    expect(await interrupted).toMatchObject({ exit_code: 130, output: '[Command interrupted]' });
    expect(await hermes.run('sleep 703', { timeout: 1 })).toMatchObject({ exit_code: 124, output: /timed out/ });
    expect(commandsIn(setting)).not.toContain('sleep 70');
  });

  test('a tool gets an error in place of output that was cut', async () => {
    const flood = 'terminal_tool.get_active_env("default").execute("yes | head -c 70000000")';
    expect(await hermes.eval(flood)).toMatchObject({ returncode: 125, output: /over 64 MiB/ });
  });

  test("a command is not run again when sandkeeper's process dies, and the next one works", async () => {
    const lost = hermes.run('echo once >>/tmp/runs; sleep 704');
    await expect.poll(() => commandsIn(setting)).toContain('sleep 704');
    process.kill(Number(hermes.children()[0]), 'SIGKILL');
    expect(await lost).toMatchObject({ exit_code: 125, output: /process ended/ });
    expect((await hermes.run('cat /tmp/runs')).output).toBe('once');
    await expect.poll(() => commandsIn(setting)).not.toContain('sleep 704');
  });

  test("neither a turn's end nor hermes' cleanup removes a persistent sandbox", async () => {
    const before = world.containers();
    expect(await hermes.eval('terminal_tool.is_persistent_env("default")')).toBe(true);
    await hermes.eval('terminal_tool.cleanup_vm("default")');
    expect(world.containers()).toEqual(before);
  });

  test("another profile of the same gateway gets its own settings, and none of this one's variables", async () => {
    const other = new World(mainEngine);
    const settings = { docker_image: mainEngine.images.bash, docker_forward_env: ['FOR_SKILL', 'TOKEN'] };
    const { home } = hermesHome(other.dir, other.profile, mainEngine, { ...settings, container_persistent: false });
    writeFileSync(join(home, '.env'), 'TOKEN=its-own\n');
    await hermes.eval('(sys.modules["hermes_constants"].set_hermes_home_override(home), open_task("other"))[1]', {
      home,
    });
    expect((await hermes.in('other', 'echo "$TOKEN,$FOR_SKILL,$PLAIN"')).output).toBe('its-own,,\n');
    expect(other.containers()).toHaveLength(1);
    await hermes.eval('environments["other"].cleanup()');
    expect(other.containers()).toEqual([]);
  });

  const cli = { surface: 'cli', session_key: 'a-session' };
  const newSession = () => hermes.fire('on_session_reset', { reason: 'new_session' });

  test('/stop removes the container and keeps the files', async () => {
    await hermes.run('echo work >/workspace/kept');
    await hermes.fire('pre_command', { ...cli, command: 'stop', alias_used: 'stop' });
    await expect.poll(() => world.containers()).toEqual([]);
    expect((await hermes.run('cat /workspace/kept')).output).toMatch(/^work\n\[After the user's \/stop: .*files kept/);
  });

  test('/new, a /reset that was not confirmed, and one that may be of another chat, keep the sandbox', async () => {
    const before = world.containers();
    await hermes.fire('pre_command', { ...cli, command: 'new', alias_used: 'reset' });
    await hermes.fire('on_session_reset', { platform: 'tui' });
    await hermes.fire('pre_command', { ...cli, command: 'new', alias_used: 'new' });
    await newSession();
    await hermes.fire('pre_command', { ...cli, command: 'new', alias_used: 'reset' });
    await hermes.fire('pre_command', { surface: 'gateway', session_key: 'b', command: 'new', alias_used: 'new' });
    await newSession();
    expect((await hermes.run('cat /workspace/kept')).output).toBe('work');
    expect(world.containers()).toEqual(before);
  });

  test("/stop during a gateway's turn takes only that chat's sandbox, and an interrupt takes none", async () => {
    await hermes.eval('open_task("session:a", "a", image)', { image: mainEngine.images.bash });
    expect((await hermes.in('session:a', 'command -v git')).returncode).toBe(1);
    const keys = () => world.containers().map(({ key }) => key);
    await hermes.fire('agent_loop_stopped', { session_key: 'a', invalidation_reason: 'session_interrupt' });
    await newSession();
    expect(await hermes.in('session:a', 'true')).toMatchObject({ output: '' });
    await hermes.fire('agent_loop_stopped', { session_key: 'a', invalidation_reason: 'stop_command' });
    await expect.poll(keys).toEqual([expect.stringMatching(/^hermes-default-/)]);
  });

  test('/reset moves the files to the trash, and the command that the model is told of brings them back', async () => {
    await hermes.fire('pre_command', { ...cli, command: 'new', alias_used: 'reset' });
    await newSession();
    const { output } = await hermes.run('ls /workspace');
    const [, words] = /^\[After the user's \/reset: .* with: sandkeeper (.*)\]$/.exec(output);
    execFileSync('sh', ['-c', `"$0" "$1" ${words}`, process.execPath, CLI], { env: setting.env });
    expect((await hermes.run('cat /workspace/kept')).output).toMatch(/^work/);
  });
});

test('eight hermes processes that start one task get one container, and each its own variables', async () => {
  const setting = setUp({ docker_image: mainEngine.images.bash });
  const all = Array.from({ length: 8 }, () => new Hermes(setting));
  await Promise.all(all.map((hermes) => hermes.eval('open_task("default")')));
  const first = await Promise.all(all.map((hermes, index) => hermes.run(`export MINE=${index}; hostname`)));
  const containers = setting.world.containers();
  expect(containers).toHaveLength(1);
  expect(first.map(({ output }) => output)).toEqual(
    all.map(() => setting.world.cli('exec', containers[0].id, 'hostname')),
  );
  const second = await Promise.all(all.map((hermes) => hermes.run('echo $MINE')));
  expect(second.map(({ output }) => output).join('')).toBe('01234567');
}, 400_000);

test.each(['exit', 'SIGKILL'])("hermes' %s leaves no container that is not persistent, and no process", async (how) => {
  const setting = setUp({ docker_image: mainEngine.images.bash, container_persistent: false });
  const hermes = new Hermes(setting);
  hermes.run('sleep 705').catch(() => {});
  await expect.poll(() => setting.world.states()).toEqual(['running']);
  await expect.poll(() => commandsIn(setting)).toContain('sleep 705');
  const [bridge] = hermes.children();
  expect(isAlive(bridge)).toBe(true);
  const worker = await hermes.eval('fork_a_worker()');
  onTestFinished(() => process.kill(worker, 'SIGKILL'));
  if (how === 'exit') hermes.host.child.stdin.end();
  else hermes.host.child.kill(how);
  await expect.poll(() => setting.world.containers()).toEqual([]);
  await expect.poll(() => isAlive(bridge)).toBe(false);
});

test('with the launch folder mounted, commands start there and hermes keeps its approvals; a bad setting is named', async () => {
  const setting = setUp({ docker_mount_cwd_to_workspace: true, container_cpu: 'many' });
  const cwd = join(setting.world.dir, 'project');
  mkdirSync(cwd);
  const hermes = new Hermes(setting, { cwd });
  expect((await hermes.run('true')).error).toMatch(/terminal.container_cpu \(.*config.yaml:1\) must be/);

  const config = join(setting.home, 'config.yaml');
  writeFileSync(config, readFileSync(config, 'utf8').replace('"many"', '1'));
  await hermes.eval('open_task("default")');
  await hermes.in('default', 'mkdir below; echo made >below/file');
  const byHostPath = 'environments["default"].execute("cat file", cwd)';
  expect(await hermes.eval(byHostPath, { cwd: join(cwd, 'below') })).toMatchObject({ output: 'made\n' });
  expect(readFileSync(join(cwd, 'below/file'), 'utf8')).toBe('made\n');
  const asked = '[(p.skip_container_guards, p.default_cwd) for p in interface.providers.values()]';
  expect(await hermes.eval(asked)).toEqual([[false, '/workspace']]);
});

test('a hermes without the interface says which release the plug-in needs, and runs nothing on the host', async () => {
  const hermes = new Hermes(setUp(), { args: ['--as-released'] });
  const listed = await hermes.eval('plugins.get_plugin_manager().list_plugins()');
  expect(listed).toMatchObject([{ name: 'sandkeeper', enabled: false, error: /0\.20\.6 or later/ }]);
  expect(await hermes.run('echo ran')).toMatchObject({ output: '', error: /Unknown environment type/ });
});
