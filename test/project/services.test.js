import { describe, expect, test } from 'vitest';
import { printed, warningsOf } from '../support/inside.js';
import { HostProject } from '../support/projects.js';
import { failureOf, mainEngine, World } from '../support/world.js';

const web = { command: 'echo started; sleep 0.5; httpd -f -p 8000 -h /workspace', port: 8000 };
const FETCH = 'wget -qO- http://127.0.0.1:8000/page';

describe('setup', () => {
  test('runs once for all hosts, forks and containers, and again when it is changed', async () => {
    const world = new World(mainEngine);
    const options = { setup: 'sleep 0.3; echo "ran $WHO" >>log', env: { WHO: 'me' } };
    const [box, other] = [world.box(options), world.box(options)];
    expect(await Promise.all([printed(box, 'cat log'), printed(other, 'cat log')])).toEqual(['ran me', 'ran me']);
    expect(await printed(await box.fork('twin'), 'cat log')).toBe('ran me');
    await box.stop();
    expect(await printed(box, 'cat log')).toBe('ran me');
    expect(await printed(world.box({ ...options, setup: 'echo new >>log' }), 'cat log')).toBe('ran me\nnew');
  });

  test('that fails is an error with its output, runs no command, and leaves diff and sync working', async () => {
    const [world, project] = [
      new World(mainEngine),
      new HostProject({ 'setup.sh': 'echo no such package >&2; exit 7' }),
    ];
    const box = world.box({ project: project.root, setup: 'sh setup.sh' });
    expect(await failureOf(box.exec('touch ran'))).toMatchObject({
      code: 'CREATE_FAILED',
      message: /exit code 7.*no such package/s,
    });
    expect(await box.project.diff()).toEqual({ files: [], patch: '' });
    project.write({ 'setup.sh': 'echo fine >made' });
    await box.project.sync();
    expect(await printed(box, 'ls')).toBe('made\nsetup.sh');
    expect(world.eventsOf('setup').map(({ phase }) => phase)).toEqual(['start', 'progress', 'start', 'done']);
  });

  test('can use a server, and can install one', async () => {
    const world = new World(mainEngine);
    const late = { command: 'sh late.sh', port: 8001 };
    const setup = `echo hello >page; ${FETCH} >fetched; echo 'exec httpd -f -p 8001' >late.sh`;
    const box = world.box({ services: { web, late }, setup });
    expect(await printed(box, 'wget -qO- http://127.0.0.1:8001/fetched')).toBe('hello');
    expect(warningsOf(world)).toEqual([]);
  });
});

describe('a service', () => {
  test('is waited for, restarted and logged; it lets the sandbox sleep, and is back after a wake or a rollback', async () => {
    const world = new World(mainEngine);
    const box = world.box({ services: { web } }, { retention: { sleepMs: 0 } });
    expect(await printed(box, `echo hello >page; ${FETCH}`)).toBe('hello');
    const [job] = await box.jobs();
    await printed(box, 'kill -9 $(pidof httpd)');
    await expect.poll(async () => (await box.exec(FETCH)).stdout).toBe('hello\n');
    expect((await job.logs()).output).toMatch(/^started\n.*started\n$/s);

    const { id } = await box.snapshot();
    await box.release();
    await expect.poll(() => world.states()).toEqual(['exited']);
    expect(await printed(world.supervisor().attach('key'), FETCH)).toBe('hello');
    expect(await box.rollback(id)).toMatchObject({ jobsKilled: 0 });
    expect(await printed(box, FETCH)).toBe('hello');
  });

  test('is replaced when its command changes, and one that keeps failing is a warning', async () => {
    const world = new World(mainEngine);
    await world.box({ services: { web } }).prewarm();
    const box = world.box({ services: { web: { command: 'echo cannot bind; exit 1', port: 8000 } } });
    expect(await printed(box, 'pidof httpd || echo gone')).toBe('gone');
    expect(warningsOf(world)).toMatchObject([/service web is not listening on port 8000.*cannot bind/s]);
  });
});
