import { once } from 'node:events';
import { chownSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { variablesFor } from '../../../fixtures/engines/api.js';
import { openClaw } from '../../../fixtures/hosts.js';
import { offline } from '../../support/offline.js';
import { mainEngine, World } from '../../support/world.js';

const world = new World(mainEngine, afterAll);
const [workspaceDir, agentWorkspaceDir] = ['own', 'agent'].map((name) => join(world.dir, name));
let gateway;

beforeAll(() => {
  for (const folder of [workspaceDir, agentWorkspaceDir]) mkdirSync(folder);
  chownSync(workspaceDir, 1234, 1234);
  writeFileSync(join(agentWorkspaceDir, 'notes'), 'of the agent');
  const { node, folder } = openClaw();
  const config = JSON.stringify({ profile: world.profile, stateDir: world.stateDir });
  const program = fileURLToPath(new URL('gateway.js', import.meta.url));
  gateway = world.start(...offline(node, program, folder, config), {
    env: { ...variablesFor(mainEngine), HOME: world.dir },
  });
}, 900_000);

async function call(...words) {
  const { child, said, ended } = gateway;
  child.stdin.write(`${JSON.stringify(words)}\n`);
  while (said.length === 0)
    await Promise.race([once(child, 'said'), ended.then(() => Promise.reject(new Error(gateway.stderr)))]);
  const { value, error } = said.shift();
  if (error) throw new Error(error);
  return value;
}

/** With OpenClaw's defaults. */
function open(settings, workspaceAccess = 'none') {
  const defaults = { workdir: '/workspace', readOnlyRoot: true, tmpfs: ['/tmp', '/var/tmp', '/run'], network: 'none' };
  const docker = { ...defaults, image: mainEngine.images.bash, ...settings };
  return call('open', { scopeKey: 'agent:main', workspaceDir, agentWorkspaceDir, cfg: { workspaceAccess, docker } });
}

const printed = async (command) => (await call('run', command)).stdout;
const SET_UP = { setupCommand: 'echo once >>/tmp/setups' };

test("a command runs as the workspace's owner, with its streams, variables and exit code", async () => {
  await open(SET_UP);
  const env = { PATH: "/it's first", QUOTED: '$(a) "b"\nc' };
  const command = 'id -u; pwd; echo "${PATH%%:*}"; cat; echo "$QUOTED" >&2; exit 200';
  const input = 'é'.repeat(1_000_000);
  const { stdout, ...others } = await call('run', command, { env, input, workdir: '/tmp' });
  expect(others).toEqual({ stderr: `${env.QUOTED}\n`, code: 200 });
  expect(stdout.replace(input, 'the input')).toBe("1234\n/tmp\n/it's first\nthe input");
});

test('a command can have a terminal, and ends though its input is open', async () => {
  const result = await call('run', 'test -t 0 && read -r word && echo "got $word"', { usePty: true, input: 'this\n' });
  expect(result).toMatchObject({ stdout: /got this\r\n/, code: 0 });
});

test("a script's arguments and output stay as they are, and its failure is an error", async () => {
  const args = ["it's", '$(a) *', ''];
  expect(await call('script', { script: 'printf "[%s]" "$@"; cat; printf "\\377"', args, stdin: 'in' })).toBe(
    "[it's][$(a) *][]in\xff",
  );
  await expect(call('script', { script: 'echo wrong >&2; exit 1' })).rejects.toThrow('wrong');
  expect(await call('script', { script: 'printf kept; exit 1', allowFailure: true })).toBe('kept');
});

test('a killed command takes all that it started, and one that ends leaves its daemon', async () => {
  await call('run', 'sleep 810 >/dev/null 2>&1 &');
  await call('start', 'setsid sleep 811 & sleep 812');
  await expect.poll(() => world.processes()).toEqual(expect.arrayContaining(['sleep 811', 'sleep 812']));
  await call('kill');
  expect(world.processes().filter((line) => line.startsWith('sleep'))).toEqual(['sleep 810']);
});

test('setupCommand runs once for each container, and leaves nothing in the workspace', async () => {
  await open(SET_UP);
  expect(await printed('cat /tmp/setups')).toBe('once\n');
  await call('remove');
  expect(world.containers()).toEqual([]);
  await open(SET_UP);
  expect(await printed('cat /tmp/setups')).toBe('once\n');
  expect(readdirSync(workspaceDir)).toEqual([]);
});

test('a new skill is mounted read-only at the next turn, but not at the cost of a running command', async () => {
  await call('start', 'sleep 813');
  await expect.poll(() => world.processes()).toContain('sleep 813');
  mkdirSync(join(workspaceDir, 'skills'), { mode: 0o777 });
  await expect(open(SET_UP)).rejects.toThrow("openclaw sandbox recreate --session 'agent:main'");
  expect(world.processes()).toContain('sleep 813');
  await call('kill');
  await open(SET_UP);
  expect(await printed('touch skills/new 2>&1; touch new; ls /agent')).toMatch(/^[^\n]*Read-only[^\n]*\n$/);
});

test("read-only access and the engine's settings reach the container", async () => {
  const settings = {
    memory: '300m',
    pidsLimit: 99,
    ulimits: { nofile: { soft: 500, hard: 600 } },
    tmpfs: ['/scratch'],
  };
  await open({ ...settings, extraHosts: ['named.test:192.0.2.1'] }, 'ro');
  const look = 'cat /agent/notes; echo; touch /agent/a /workspace/a /scratch/a 2>&1 | wc -l; ulimit -Hn';
  expect(await printed(`${look}; grep -c named.test /etc/hosts`)).toBe('of the agent\n2\n600\n1\n');
  const limits = '--format={{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}';
  expect(world.cli('inspect', limits, world.containers()[0].id)).toBe(`${300 * 2 ** 20} 99`);
});

test("the gateway's SIGKILL leaves no command and no relay", async () => {
  const relay = await call('start', 'sleep 814');
  await expect.poll(() => world.processes()).toContain('sleep 814');
  gateway.child.kill('SIGKILL');
  await expect.poll(() => world.processes()).not.toContain('sleep 814');
  await expect.poll(() => existsSync(`/proc/${relay}/fd/0`)).toBe(false);
});
