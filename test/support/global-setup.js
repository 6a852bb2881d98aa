import { readFileSync } from 'node:fs';
import { ENGINES, startEngine, stopEngine } from '../../fixtures/engines/engines.js';
import { isRootOnLinux } from '../../fixtures/engines/packages.js';
import { engineWithoutRoot } from '../../fixtures/engines/without-root.js';
import { importDebian } from '../../fixtures/images/images.js';
import { bundleHostLibrary } from './host-library.js';
import { suite } from './suites.js';

export default async function setup({ provide }) {
  provide('hostLibrary', await bundleHostLibrary());
  const count = suite === 'main' ? 1 : Infinity;
  // While developing, engines can be kept up between runs: see test/README.md.
  const kept = process.env.SANDKEEPER_TEST_ENGINES;
  if (kept) return provide('engines', JSON.parse(readFileSync(kept, 'utf8')).slice(0, count));

  if (!isRootOnLinux) {
    const { engine, stop } = engineWithoutRoot('test');
    provide('engines', [engine]);
    process.on('exit', stop);
    return;
  }

  const engines = [];
  const stopAll = () => {
    for (const engine of engines.splice(0)) stopEngine(engine);
  };
  process.on('exit', stopAll);
  for (const id of Object.keys(ENGINES).slice(0, count)) engines.push(startEngine(id));
  // Here, since building it and loading it into containerd's store may take longer than a test is given.
  importDebian(engines[0]);
  provide('engines', engines);
  return stopAll;
}
