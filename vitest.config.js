import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import { isRootOnLinux } from './fixtures/engines/packages.js';
import { FOR_EACH_ENGINE, MAIN, suite, WITHOUT_ROOT } from './test/support/suites.js';

/** Vitest begins with the largest files, but some of the longest runs are in small ones. */
class LongestFirst extends BaseSequencer {
  async sort(files) {
    const isLong = ({ moduleId }) => Number(/\/(chaos|conformance|agent-task|package|exit)\.test\.js$/.test(moduleId));
    return (await super.sort(files)).sort((a, b) => isLong(b) - isLong(a));
  }
}

const EVERY_FILE = ['test/**/*.test.js'];
const ON_A_CLUSTER = 'test/backends/kubernetes/!(*.unit).test.js';

const common = {
  setupFiles: ['test/support/patterns.js', 'test/support/repeats.js'],
  // Tests run the built package as Node itself loads it.
  server: { deps: { external: [/\/dist\//] } },
  testTimeout: 180_000,
  hookTimeout: 180_000,
  expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 250 } },
};

const SUITES = {
  main: { include: isRootOnLinux ? MAIN : WITHOUT_ROOT },
  all: { include: EVERY_FILE, exclude: [ON_A_CLUSTER] },
  rest: {
    projects: [
      { test: { ...common, name: 'other files', include: EVERY_FILE, exclude: [ON_A_CLUSTER, ...MAIN] } },
      { test: { ...common, name: 'other engines', include: FOR_EACH_ENGINE, provide: { skipsMainEngine: true } } },
    ],
  },
};

export default defineConfig({
  test: {
    ...common,
    ...SUITES[suite],
    globalSetup: 'test/support/global-setup.js',
    // Even on two cores: most tests spend their time waiting for an engine.
    maxWorkers: 3,
    sequence: { sequencer: LongestFirst },
  },
});
