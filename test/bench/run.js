// npm run bench [-- podman] [debian] [quick] [PART...]. Exits 1 if a target is missed; docs/performance.md has the method.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { cpus, loadavg, totalmem } from 'node:os';
import { servesApi, variablesFor } from '../../fixtures/engines/api.js';
import { startEngine, stopEngine } from '../../fixtures/engines/engines.js';
import { isRootOnLinux, rootAdvice } from '../../fixtures/engines/packages.js';
import { runningEngine } from '../../fixtures/engines/without-root.js';
import { addDebianImages } from '../../fixtures/images/images.js';
import { Bench } from './bench.js';
import { files } from './files.js';
import { hermes } from './hermes.js';
import { limits } from './limits.js';
import { endurance, flood, idle } from './memory.js';
import { network } from './network.js';
import { ports } from './ports.js';
import { processes } from './processes.js';
import { profile } from './profile.js';
import { projects } from './projects.js';
import { bigSweep, sweep } from './reaper.js';
import { held, thousand } from './scale.js';
import { serve, serveMany } from './serve.js';
import { manyFiles, snapshots } from './snapshots.js';
import { attach, burst, coldAndStop, importing, pool, warm } from './speed.js';
import { HEADING, lineOf } from './table.js';

const CORE = {
  pool,
  coldAndStop,
  warm,
  attach,
  burst,
  held,
  thousand,
  importing,
  sweep,
  flood,
  idle,
  endurance,
  serve,
  serveMany,
  profile,
};
/** These always run on Debian, as the default image is. */
const WORKBENCH = { processes, files, ports, network, snapshots, projects, hermes };
const USUAL = { ...CORE, ...WORKBENCH };
const PARTS = { ...USUAL, limits, bigSweep, manyFiles };

/** Each part gets a process of its own: after another, memory would start high and seem not to grow. */
async function runPart(orders, env) {
  const child = fork(process.argv[1], [JSON.stringify(orders)], { env, execArgv: ['--expose-gc'] });
  const profiles = [];
  child.on('message', (row) => {
    if (row.profile) profiles.push(row.profile);
    else console.log(lineOf(row));
    if (row.isMet === false) process.exitCode = 1;
  });
  const [code] = await once(child, 'close');
  if (code !== 0) process.exitCode = 1;
  return profiles;
}

async function runParts(engine, words) {
  // A running engine's image with bash is Debian already.
  const imageOf = (wantsDebian) => engine.images[engine.private && wantsDebian ? 'debian' : 'bash'];
  const image = imageOf(words.includes('debian'));
  const namedBinary = engine.private && !servesApi(engine) ? engine.binary : undefined;
  const env = { ...process.env, ...(servesApi(engine) && variablesFor(engine)) };
  const version = execFileSync(engine.binary, ['--version'], { encoding: 'utf8' }).trim();
  const machine = `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, load ${loadavg()[0].toFixed(1)}`;
  console.log(`${machine}; Node ${process.version}; ${version}; ${image}\n\n${HEADING}`);

  const named = Object.keys(PARTS).filter((part) => words.includes(part));
  const profiles = [];
  for (const part of named.length > 0 ? named : Object.keys(USUAL)) {
    const given = {
      ...engine,
      images: undefined,
      image: part in WORKBENCH || part === 'manyFiles' ? imageOf(true) : image,
      namedBinary,
    };
    profiles.push(...(await runPart({ engine: given, isQuick: words.includes('quick'), part }, env)));
  }
  if (profiles.length > 0) console.log(`\nMilliseconds to each step, from the one before:\n\n${profiles.join('\n')}`);
}

async function main(words) {
  const known = ['docker', 'podman', 'debian', 'quick', ...Object.keys(PARTS)];
  const unknown = words.find((word) => !known.includes(word));
  if (unknown) throw new Error(`Unknown part "${unknown}". Choose from: ${known.join(', ')}.`);
  const name = words.includes('podman') ? 'podman' : 'docker';
  // While developing, engines can be kept up between runs: see test/README.md.
  const kept = process.env.SANDKEEPER_TEST_ENGINES;
  if (kept)
    return runParts(addDebianImages(JSON.parse(readFileSync(kept, 'utf8')).find(({ id }) => id === name)), words);

  const engine = isRootOnLinux ? addDebianImages(startEngine(name, { asShipped: true })) : runningEngine(name);
  if (!engine) throw new Error(`No ${name} engine answers. ${rootAdvice('run bench')}`);
  await runParts(engine, words).finally(() => engine.private && stopEngine(engine));
}

if (process.send) {
  const orders = JSON.parse(process.argv[2]);
  const bench = new Bench(orders);
  await PARTS[orders.part](bench).finally(() => bench.end());
} else {
  await main(process.argv.slice(2));
}
