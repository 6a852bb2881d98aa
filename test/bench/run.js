// npm run bench [-- docker|podman] [PART...]. Exits 1 if a target is missed; docs/performance.md has the method.
import { cpus, totalmem } from 'node:os';
import { startEngine, stopEngine } from '../../fixtures/engines.js';
import { Bench } from './measure.js';
import * as memory from './memory.js';
import { reaper } from './reaper.js';
import * as speed from './speed.js';

const PARTS = { ...speed, reaper, ...memory };
const ENGINES = ['docker', 'podman'];

const words = process.argv.slice(2);
const chosen = (all) => (all.some((name) => words.includes(name)) ? all.filter((name) => words.includes(name)) : all);
const known = [...ENGINES, ...Object.keys(PARTS)];
const unknown = words.find((word) => !known.includes(word));
if (unknown) throw new Error(`Unknown part "${unknown}". Choose from: ${known.join(', ')}.`);

console.log(`${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
for (const name of chosen(ENGINES)) {
  const engine = startEngine(name);
  const bench = new Bench(engine);
  try {
    console.log(`\n${await bench.cli('--version')}`);
    for (const part of chosen(Object.keys(PARTS))) await PARTS[part](bench);
  } finally {
    await bench.end().finally(() => stopEngine(engine));
  }
  if (bench.missed.length > 0) process.exitCode = 1;
}
