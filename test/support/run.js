// run.js main|rest|all [VITEST ARGUMENT...]. Private engines need root, so an ordinary user gets it through sudo.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isRootOnLinux, rootAdvice } from '../../fixtures/engines/packages.js';

const [suite, ...given] = process.argv.slice(2);
// The last two flags keep root's files out of the user's node_modules.
const VITEST = [process.execPath, 'node_modules/vitest/vitest.mjs', 'run', '--no-cache', '--configLoader=native'];
const CLUSTER = 'test/backends/kubernetes';

// Ctrl-C reaches vitest too, which takes its engines down before it ends.
process.on('SIGINT', () => {});

/** Resolves to whether it passed, and to its output if that was kept back. */
async function run([program, ...args], output = 'inherit', variables = {}) {
  const env = { ...process.env, ...variables, SANDKEEPER_TEST_SUITE: suite };
  const child = spawn(program, args, { env, stdio: ['inherit', output, output] });
  const printed = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ''));
  const [code] = await once(child, 'close');
  if (code !== 0) process.exitCode = code ?? 1;
  return { passed: code === 0, printed: (await Promise.all(printed)).join('') };
}

function maySudo() {
  if (process.platform !== 'linux') return false;
  const prompt = 'The tests start private engines, as root. Password for %u: ';
  const asking = process.stdin.isTTY ? ['--prompt', prompt] : ['--non-interactive'];
  return spawnSync('sudo', [...asking, 'true'], { stdio: 'inherit' }).status === 0;
}

if (isRootOnLinux) {
  const onCluster = [process.execPath, `${CLUSTER}/with-cluster.js`, ...VITEST, `--config=${CLUSTER}/vitest.config.js`];
  // The cluster's suite mostly waits, so it runs beside the other one. Go's collector would take much of its CPU.
  const beside = suite !== 'main' && given.length === 0 ? run(onCluster, 'pipe', { GOGC: '400' }) : undefined;
  const engines = await run([...VITEST, ...given]);
  const cluster = await beside;
  // The output ends with a failure if there is one, since the end of a log is often all that is kept.
  if (cluster?.passed && !engines.passed) console.log("The cluster's tests passed.");
  else if (cluster) process.stdout.write(cluster.printed);
} else if (maySudo()) {
  console.error('Running the tests as root, through sudo.');
  const kept = Object.entries(process.env).filter(([name]) => /^(SANDKEEPER_TEST_.*|CI|NO_COLOR)$/.test(name));
  const settings = [`PATH=${process.env.PATH}:/usr/sbin:/sbin`, ...kept.map((pair) => pair.join('='))];
  await run(['sudo', '--set-home', 'env', ...settings, ...process.argv]);
} else if (suite === 'main') {
  const advice = process.platform === 'linux' ? rootAdvice('test') : 'All of them need root on Linux.';
  const notice = `ONLY PART OF THE TESTS run without root: the unit tests, and those that any engine can serve. ${advice}`;
  console.error(notice);
  await run([...VITEST, ...given]);
  console.error(notice);
} else {
  console.error(
    `These tests need root on Linux. ${process.platform === 'linux' ? rootAdvice(`run test:${suite}`) : ''}`,
  );
  process.exitCode = 1;
}
