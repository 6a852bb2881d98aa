import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { createSupervisor, local } from '../../../dist/index.js';
import { failureOf, PACKAGE_ROOT, running, scratchFolder } from '../../support/world.js';

const sandboxesIn = (directory) => readdirSync(directory).filter((name) => name !== '.agent');

const isAlive = (pid) => {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
};

function setUp(sandbox) {
  const folder = scratchFolder();
  const [directory, stateDir] = [join(folder, 'local'), join(folder, 'state')];
  const supervisor = createSupervisor({ backend: local({ directory }), stateDir, sandbox, reaper: false });
  onTestFinished(async () => {
    await supervisor.stopAll().catch(() => {});
    await supervisor.close();
  });
  return { supervisor, directory, stateDir, box: supervisor.sandbox('key') };
}

function bystander() {
  const child = spawn('sleep', ['600'], { stdio: 'ignore' });
  onTestFinished(() => child.kill('SIGKILL'));
  return child.pid;
}

test("a timeout, interrupt(), a job's kill and stop() end the sandbox's processes and no bystander", async () => {
  const { supervisor, box } = setUp();
  const pidOf = async (sandbox) => Number((await sandbox.exec('setsid sleep 600 >/dev/null 2>&1 & echo $!')).stdout);
  const [own, neighbour] = [await pidOf(box), await pidOf(supervisor.sandbox('neighbour'))];
  const job = await box.spawn('sleep 600');
  const { result } = await running(box, 'sleep 600');
  // Started after all of those, from the same host process, with the same command line.
  const stranger = bystander();

  expect((await box.exec('sleep 600', { timeoutMs: 100 })).outcome).toBe('timeout');
  await box.interrupt();
  expect([(await result).outcome, (await job.kill()).state]).toEqual(['interrupted', 'killed']);
  expect([own, neighbour, stranger].map(isAlive)).toEqual([true, true, true]);
  await box.stop();
  expect([own, neighbour, stranger].map(isAlive)).toEqual([false, true, true]);
});

test('a process that has since got a recorded pid is not taken for the sandbox or its job', async () => {
  const { box, directory } = setUp();
  const job = await box.spawn('true');
  await job.wait();
  const stranger = bystander();
  const folder = join(directory, sandboxesIn(directory)[0]);
  const leader = join(folder, 'kept/jobs', job.id, 'leader');
  writeFileSync(
    leader,
    readFileSync(leader, 'utf8')
      .replace(/^\d+/, stranger)
      .replace(/\d+$/m, (ticks) => ticks - 1),
  );
  await job.kill();

  const main = JSON.parse(readFileSync(join(folder, 'main.json'), 'utf8'));
  process.kill(-main.pid, 'SIGKILL');
  writeFileSync(
    join(folder, 'main.json'),
    JSON.stringify({ ...main, pid: stranger, started: String(main.started - 1) }),
  );
  expect((await box.stop()).container).toBe('removed');
  expect(isAlive(stranger)).toBe(true);
});

test.each(['SIGKILL', 'SIGTERM'])("a session's processes and files go when its host gets %s", async (signal) => {
  const { directory, stateDir } = setUp();
  const program = `import { createSupervisor, local } from 'sandkeeper';
    const options = { backend: local({ directory: '${directory}' }), stateDir: '${stateDir}', sandbox: { lifetime: 'session' } };
    const { stdout } = await createSupervisor(options).sandbox('key').exec('setsid sleep 600 >/dev/null 2>&1 & echo $!');
    console.log(stdout);
    setInterval(() => {}, 1000);`;
  const host = spawn(process.execPath, ['--input-type=module', '--eval', program], { cwd: PACKAGE_ROOT });
  onTestFinished(() => host.kill('SIGKILL'));
  const pid = Number(await new Promise((resolve) => host.stdout.once('data', resolve)));
  expect(isAlive(pid)).toBe(true);
  host.kill(signal);
  await expect.poll(() => [isAlive(pid), sandboxesIn(directory)]).toEqual([false, []]);
});

test("commands run in the key's own folder, with a home of their own", async () => {
  const { box, supervisor } = setUp();
  const { stdout } = await box.exec('touch made; echo "$PWD $HOME"');
  const [{ data }] = await supervisor.list();
  expect(stdout).toBe(`${data}/workspace ${data}/home\n`);
  expect(existsSync(join(data, 'workspace/made'))).toBe(true);
});

test.each([
  ...[
    { image: 'debian' },
    { network: false },
    { cpus: 1 },
    { memoryMb: 64 },
    { diskMb: 64 },
    { pids: 64 },
    { shmMb: 64 },
    { tmpMb: 64 },
    { cwd: 'image' },
  ],
  ...[{ user: 'host' }, { entrypoint: 'image' }, { mounts: ['/tmp:/mnt'] }],
  { egress: { proxyUrl: 'http://127.0.0.1:1', caCertPath: 'ca.crt', tokens: { KEY: 'x' } } },
])('%j promises isolation, and is refused', (sandbox) => {
  const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining(Object.keys(sandbox)[0]) };
  expect(() => createSupervisor({ backend: local(), sandbox })).toThrow(expect.objectContaining(refusal));
});

test('a folder that others could write is not trusted', async () => {
  const { box, directory } = setUp();
  mkdirSync(directory);
  chmodSync(directory, 0o777);
  expect((await failureOf(box.exec('true'))).message).toContain('mode 700');
});

test('it is never chosen when no engine is found', async () => {
  const path = process.env.PATH;
  process.env.PATH = scratchFolder();
  const supervisor = createSupervisor({ stateDir: scratchFolder(), reaper: false });
  onTestFinished(() => {
    process.env.PATH = path;
    return supervisor.close();
  });
  expect((await failureOf(supervisor.sandbox('key').exec('true'))).code).toBe('ENGINE_NOT_FOUND');
});

test('a session that has since got the number of a dead job is not taken for it', async () => {
  const { box, directory } = setUp();
  const job = await box.spawn('true');
  await job.wait();
  // A daemon: alone in a session whose leader has gone.
  const starter = spawn('sh', ['-c', 'sleep 600 >/dev/null & echo $!'], { detached: true });
  const daemon = Number(await text(starter.stdout));
  onTestFinished(() => process.kill(daemon, 'SIGKILL'));
  await expect.poll(() => starter.exitCode).toBe(0);
  writeFileSync(join(directory, sandboxesIn(directory)[0], 'kept/jobs', job.id, 'leader'), `${starter.pid}:1\n`);
  await job.kill();
  expect(isAlive(daemon)).toBe(true);
});

test("a host's exit ends its command, and not what runs in the background of a persistent sandbox", async () => {
  const { box, directory, stateDir } = setUp();
  const program = `import { createSupervisor, local } from 'sandkeeper';
    const box = createSupervisor({ backend: local({ directory: '${directory}' }), stateDir: '${stateDir}' }).sandbox('key');
    await box.exec('while echo noise; do echo >>beats; sleep 0.05; done &');
    box.exec('echo $$; sleep 600', { onStdout: (pid) => process.stdout.write(pid, () => process.exit(0)) });`;
  const pid = Number(
    await text(spawn(process.execPath, ['--input-type=module', '--eval', program], { cwd: PACKAGE_ROOT }).stdout),
  );
  expect(pid).toBeGreaterThan(1);
  await expect.poll(() => isAlive(pid)).toBe(false);
  const beatsOn = 'rm -f beats; until [ "$(cat beats | wc -l)" -gt 3 ]; do sleep 0.05; done';
  expect((await box.exec(beatsOn, { timeoutMs: 30_000 })).exitCode).toBe(0);
});

test('what outlived the main process of a sandbox does not outlive the sandbox', async () => {
  const { box, directory } = setUp();
  const pid = Number((await box.exec('setsid sleep 600 >/dev/null 2>&1 & echo $!')).stdout);
  onTestFinished(() => isAlive(pid) && process.kill(pid, 'SIGKILL'));
  await box.release();
  const main = JSON.parse(readFileSync(join(directory, sandboxesIn(directory)[0], 'main.json'), 'utf8'));
  process.kill(-main.pid, 'SIGKILL');
  await expect.poll(() => isAlive(main.pid)).toBe(false);
  await box.exec('true');
  await box.stop();
  expect(isAlive(pid)).toBe(false);
});

test('a removal that was overtaken leaves the next sandbox of the same name', async () => {
  const backend = local({ directory: join(scratchFolder(), 'local') });
  const { signal } = new AbortController();
  const request = { name: 'name', labels: {}, env: {}, keeper: 'sleep 60', removeOnExit: false };
  const first = await backend.create(request, signal);
  onTestFinished(() => backend.removeSync([{}], 30_000));
  const overtaken = backend.remove([first], true, signal);
  backend.removeSync([{}], 30_000);
  const second = await backend.create(request, signal);
  expect((await overtaken).size).toBe(0);
  expect(await backend.find('name', signal)).toMatchObject({ id: second.id, state: 'running' });
});

test('a sweep deletes the files of a sandbox whose host was killed while removing it', async () => {
  const { supervisor, directory, stateDir } = setUp();
  const program = `import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    import { createSupervisor, local } from 'sandkeeper';
    const options = { backend: local({ directory: '${directory}' }), stateDir: '${stateDir}', reaper: false };
    const box = createSupervisor(options).sandbox('key', { workspace: 'memory' });
    await box.exec('touch file');
    const { renameSync } = fs;
    fs.renameSync = (from, to) => {
      renameSync(from, to);
      if (from.startsWith('${directory}')) process.kill(process.pid, 'SIGKILL');
    };
    syncBuiltinESMExports();
    await box.stop();`;
  const host = spawn(process.execPath, ['--input-type=module', '--eval', program], { cwd: PACKAGE_ROOT });
  expect(await once(host, 'exit')).toEqual([null, 'SIGKILL']);
  await supervisor.reap({ dryRun: true });
  expect(sandboxesIn(directory)).toHaveLength(1);
  expect((await supervisor.reap()).errors).toEqual([]);
  expect(sandboxesIn(directory)).toEqual([]);
});

test("the sandbox's own .bashrc is read, and none of the host's rc files", async () => {
  const { box } = setUp();
  await box.writeFile('~/.bashrc', 'case $- in *i*) seen=$PS1:$PATH ;; esac');
  await box.stop();
  await box.exec('plain=1');
  const { stdout } = await box.exec('echo "$plain ${seen##*:}"; cat "$_SANDKEEPER_KEPT/login/z"');
  expect(stdout.split('\n')[0]).toMatch(/^1 \//);
  // /etc/profile would have changed PATH, and Debian's /etc/bash.bashrc the prompt.
  expect([...stdout.matchAll(/^unset -v (\w+)/gm)].map(([, name]) => name)).toEqual(['seen']);
  expect(stdout).not.toContain('debian_chroot');
});
