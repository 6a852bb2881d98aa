import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { describe, expect, test } from 'vitest';
import { AS_SHIPPED, engines, mainEngine, PACKAGE_ROOT, World } from '../../support/world.js';

// How the host ends by itself, or which signal it gets; and how that must look from outside.
const ENDINGS = [
  { name: 'return', code: 'return', ended: { code: 0, signal: null } },
  { name: 'process.exit(7)', code: 'process.exit(7)', ended: { code: 7, signal: null } },
  { name: 'a throw', code: "setTimeout(() => { throw new Error('boom'); })", ended: { code: 1, signal: null } },
  { name: 'a rejection', code: "Promise.reject(new Error('boom'))", ended: { code: 1, signal: null } },
  ...['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => ({ name: signal, signal, ended: { code: null, signal } })),
  { name: 'SIGINT to its group', signal: 'SIGINT', group: true, ended: { code: null, signal: 'SIGINT' } },
];
const endings = (...names) => ENDINGS.filter(({ name }) => names.includes(name));

const ONE_OF_EACH = `await Promise.all(['turn', 'session', 'persistent'].map((lifetime) => supervisor.sandbox(lifetime, { lifetime }).spawn('sleep 900')));`;
// A loaded machine must not turn these into tests of the deadline.
const ROOMY = { shutdownMs: 120_000 };

const endOf = ({ code }) => `say('ready'); await heard(); ${code ?? 'setInterval(() => {}, 1000)'};`;

async function end(host, ending) {
  await host.hears('ready');
  if (ending.signal) process.kill(ending.group ? -host.child.pid : host.child.pid, ending.signal);
  else host.child.stdin.end('\n');
  expect(await host.ended).toEqual(ending.ended);
}

const keysIn = (world) =>
  world
    .containers()
    .map(({ key, state }) => `${key} ${state}`)
    .sort();

/** Holds one verb of the engine back for two seconds, and marks that it has begun. */
const slow = (world, verb) =>
  world.faultyBinary(`[ "$1" = ${verb} ] && [ -e "$dir/slow" ] && echo >>"$dir/begun" && sleep 2`);
const afterBegun = (world, count, calls) => `
  const fs = await import('node:fs');
  fs.writeFileSync('${world.dir}/slow', '');
  ${calls}
  while (!fs.existsSync('${world.dir}/begun') || fs.readFileSync('${world.dir}/begun').length < ${count}) await new Promise((r) => setTimeout(r, 10));
  fs.rmSync('${world.dir}/slow');`;

describe.each(engines)('on $name', (engine) => {
  // The engine sees no difference between most of them.
  const ways = engine === mainEngine ? ENDINGS : endings('return', 'process.exit(7)', 'SIGINT to its group');

  test.each(ways)('ending by $name removes turn and session containers, and leaves persistent ones', async (ending) => {
    const world = new World(engine);
    // With the reaper on, proper-lockfile's own signal handlers are loaded too.
    const body = `let swept; const sweep = new Promise((resolve) => { swept = resolve; });
      const supervisor = makeSupervisor({ reaper: {}, onEvent: ({ type }) => type === 'sweep' && swept() });
      ${ONE_OF_EACH} await sweep; ${endOf(ending)}`;
    await end(world.host(body, ROOMY), ending);
    expect(keysIn(world)).toEqual(['persistent running']);
    expect(world.processes()).toContain('sleep 900');
    expect([world.stored('holders'), world.stored('owners')]).toEqual([[], []]);
  });

  test.each(ways)('ending by $name with creates in flight waits for them', async (ending) => {
    const world = new World(engine);
    const calls = `for (const lifetime of ['session', 'persistent']) supervisor.sandbox(lifetime, { lifetime }).exec('true');`;
    await end(
      world.host(afterBegun(world, 2, calls) + endOf(ending), { ...ROOMY, binary: slow(world, 'run') }),
      ending,
    );
    expect(keysIn(world)).toEqual(['persistent running']);
  });

  test.each(ways)('ending by $name with a stop and a reset in flight finishes them', async (ending) => {
    const world = new World(engine);
    const setUp = `await Promise.all(['a', 'b'].map((key) => supervisor.sandbox(key).writeFile('file', key)));`;
    const calls = `supervisor.sandbox('a').stop(); supervisor.sandbox('b').reset();`;
    await end(
      world.host(setUp + afterBegun(world, 2, calls) + endOf(ending), { ...ROOMY, binary: slow(world, 'rm') }),
      ending,
    );
    expect(world.containers()).toEqual([]);
    const contents = (kind) => world.stored(kind).map((folder) => readFileSync(join(folder, 'workspace/file'), 'utf8'));
    expect([contents('data'), contents('trash')]).toEqual([['a'], ['b']]);
  });

  test.each(["sandbox('key').stop()", 'stopAll()'])(
    '%s as the first and last thing that a process does is done',
    async (call) => {
      const world = new World(engine);
      await world.box().exec('true');
      expect(await world.host(`supervisor.${call}; process.exit(7);`, ROOMY).ended).toEqual({ code: 7, signal: null });
      expect(world.containers()).toEqual([]);
    },
  );

  test.each(['on', 'once'])("a host's own handler, added with %s, keeps control through Ctrl-C", async (method) => {
    const world = new World(engine);
    const host = world.host(
      `const signalled = new Promise((resolve) => process.${method}('SIGINT', resolve));
       const supervisor = makeSupervisor({ reaper: {} });
       ${ONE_OF_EACH}
       const box = supervisor.sandbox('session', { lifetime: 'session' });
       const result = box.exec('echo; until [ -e finish ]; do sleep 0.05; done', { onStdout: () => say('ready') });
       await signalled;
       await box.exec('touch finish');
       say((await result).outcome);
       process.exit(5);`,
      ROOMY,
    );
    await end(host, { signal: 'SIGINT', group: true, ended: { code: 5, signal: null } });
    expect([host.said, keysIn(world)]).toEqual([['ready', 'exited'], ['persistent running']]);
  });

  test.each(endings('return', 'process.exit(7)', 'SIGTERM'))(
    'two supervisors in one process both clean up on $name',
    async (ending) => {
      const world = new World(engine);
      const second = `await makeSupervisor({ stateDir: '${world.stateDir}2' }).sandbox('second', { lifetime: 'session' }).exec('true');`;
      await end(world.host(ONE_OF_EACH + second + endOf(ending), ROOMY), ending);
      expect(keysIn(world)).toEqual(['persistent running']);
    },
  );

  test.each([
    { format: 'cjs', ending: endings('SIGTERM')[0] },
    { format: 'esm', ending: endings('process.exit(7)')[0] },
    { format: 'esm', ending: endings('SIGINT to its group')[0] },
  ])('a host bundled by esbuild as $format cleans up on $ending.name', async ({ format, ending }) => {
    const world = new World(engine);
    const outfile = join(world.dir, `bundle.${format === 'esm' ? 'mjs' : 'cjs'}`);
    const contents = world.hostSource(ONE_OF_EACH + endOf(ending), { ...ROOMY, reaper: {}, library: AS_SHIPPED });
    // The usual banner for an ESM bundle that holds CommonJS packages.
    const banner =
      format === 'esm'
        ? "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);"
        : '';
    const options = { bundle: true, minify: true, platform: 'node', format, outfile, banner: { js: banner } };
    buildSync({ ...options, stdin: { contents, resolveDir: PACKAGE_ROOT } });
    await end(world.start(process.execPath, [outfile], { cwd: world.dir }), ending);
    expect(keysIn(world)).toEqual(['persistent running']);
  });

  test('importing changes nothing about how a process ends, and close() leaves no listener or child', async () => {
    const world = new World(engine);
    const host = world.host(
      `const { readFileSync } = await import('node:fs');
       const hooks = () => ['SIGINT', 'SIGTERM', 'SIGHUP', 'exit', 'beforeExit'].map((name) => process.listenerCount(name));
       const children = () => readFileSync('/proc/self/task/' + process.pid + '/children', 'utf8');
       const box = supervisor.sandbox('key', { lifetime: 'session' });
       say(hooks());
       await box.exec('true');
       say(hooks().slice(0, 3));
       await supervisor.close();
       say(hooks());
       while (process.platform === 'linux' && children() !== '') await new Promise((resolve) => setTimeout(resolve, 20));`,
      ROOMY,
    );
    expect(await host.ended).toEqual({ code: 0, signal: null });
    expect([host.said, host.stderr]).toEqual([
      [
        [0, 0, 0, 0, 0],
        [1, 1, 1],
        [0, 0, 0, 0, 0],
      ],
      '',
    ]);
  });

  describe('with an engine that never answers and 20 sandboxes', () => {
    // What is asserted is the contract's own cap: one deadline, where two would already take twice as long.
    const freeze = async (ending, options) => {
      const world = new World(engine);
      const binary = world.faultyBinary('[ -e "$dir/frozen" ] && echo $$ >>"$dir/hung" && exec sleep 600');
      const body = `const boxes = Array.from({ length: 20 }, (_, n) => supervisor.sandbox('key' + n, { lifetime: 'session' }));
        for (const box of boxes) await box.exec('true');
        ${endOf(ending)}`;
      const host = world.host(body, { binary, ...options });
      await host.hears('ready');
      writeFileSync(join(world.dir, 'frozen'), '');
      const startedAt = performance.now();
      await end(host, ending);
      expect(performance.now() - startedAt).toBeLessThan((options.shutdownMs ?? 15_000) * 1.5);
      const hung = readFileSync(join(world.dir, 'hung'), 'utf8').trim().split('\n');
      const isAlive = (pid) => existsSync(`/proc/${pid}`) && !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
      await expect.poll(() => hung.filter(isAlive)).toEqual([]);
      // The engine itself was well all along, so the containers remove themselves.
      await expect.poll(() => world.containers()).toEqual([]);
      return host;
    };

    test('close() reports all that is unfinished, and the exit after it gets no second deadline', async () => {
      const host = await freeze({ code: 'say(await supervisor.close())', ended: { code: 0, signal: null } }, {});
      expect(host.said[1].unfinished.map(({ key }) => key).sort()).toEqual(
        Array.from({ length: 20 }, (_, n) => `key${n}`).sort(),
      );
    });

    test('SIGTERM ends the process within one shutdownMs', () => freeze(endings('SIGTERM')[0], { shutdownMs: 6000 }));

    test('a return with every stop() in flight ends the process within one shutdownMs', () =>
      freeze(
        { code: 'for (const box of boxes) box.stop().catch(() => {})', ended: { code: 0, signal: null } },
        { shutdownMs: 6000 },
      ));
  });
});
