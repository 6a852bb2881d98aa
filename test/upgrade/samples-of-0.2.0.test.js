import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { local } from '../../dist/index.js';
import { linkedProject, promisedBy, samplesIn } from '../support/manual.js';
import { typeErrorsOfSamples } from '../support/type-errors.js';
import { mainEngine, World } from '../support/world.js';
import { manualOf } from './release.js';

const samples = [...manualOf('0.2.0')].flatMap(([page, text]) =>
  samplesIn(page, text).map((code, index) => ({ page, number: index + 1, code })),
);

/** A model, a cluster, hermes' home, or an image from a registry. */
const NEEDS_MORE = /model\.js|kubernetes\(|loadHermesConfig|conformanceTests/;

/** The sample's supervisor gets the world's profile, state directory and image. */
function inWorld(code, { profile, stateDir, engine }) {
  if (!code.includes('createSupervisor')) return code;
  return `${code.replace('import { createSupervisor', 'import { createSupervisor as create')}
    function createSupervisor({ sandbox, ...options } = {}) {
      const image = options.backend?.name === 'local' ? undefined : '${engine.images.debian}';
      return create({ ...options, ...${JSON.stringify({ profile, stateDir })}, sandbox: { ...sandbox, image } });
    }`;
}

/** A persistent one outlives its sample, and the world removes only containers. */
async function stopLocalSandboxes(world) {
  const directory = join(world.dir, `sandkeeper-local-${process.getuid()}`);
  await world.supervisor({ backend: local({ directory }), sandbox: { image: undefined } }).stopAll();
}

test('they all type-check', () => {
  expect(samples).toHaveLength(26);
  expect(typeErrorsOfSamples(samples)).toEqual([]);
});

test.each(samples.filter(({ code }) => !NEEDS_MORE.test(code)))(
  'sample $number of $page runs, and prints what it says',
  async ({ code }) => {
    const [world, cwd] = [new World(mainEngine), linkedProject()];
    if (code.includes('local(')) onTestFinished(() => stopLocalSandboxes(world));
    buildSync({
      stdin: { contents: inWorld(code, world), loader: 'ts' },
      target: 'node20',
      outfile: join(cwd, 'sample.js'),
    });
    const env = { ...process.env, PATH: `${mainEngine.dir}:${process.env.PATH}`, TMPDIR: world.dir };
    const running = promisify(execFile)(process.execPath, ['sample.js'], { cwd, env });
    running.child.stdin.end();
    // The sentence of stop() has gained this since.
    const printed = (await running).stdout
      .replaceAll(' Installs in its system folders were discarded.', '')
      .split('\n');
    const promised = promisedBy(code).filter((line) => !line.startsWith('each action is'));
    expect(printed.filter((line) => promised.includes(line))).toEqual(promised);
  },
);
