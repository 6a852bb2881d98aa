import { defineConfig } from 'vitest/config';
import { isRootOnLinux } from './fixtures/packages.js';

// The rest freeze or restart an engine, enter its network, or build images from this machine's programs.
const ON_ANY_ENGINE = [
  'test/{conformance,options,retention-policy,hermes-config}.test.js',
  'test/lifecycle/{table,order}.test.js',
  'test/commands/{parsing,state,output}.test.js',
];
if (!isRootOnLinux)
  console.error('Using the Docker that is running here, for part of the suite. All of it needs root on Linux.');

export default defineConfig({
  test: {
    include: isRootOnLinux ? ['test/**/*.test.js'] : ON_ANY_ENGINE,
    exclude: ['test/kubernetes/**'],
    globalSetup: 'test/support/global-setup.js',
    // Tests run the built package as Node itself loads it.
    server: { deps: { external: [/\/dist\//] } },
    maxWorkers: 2,
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 100 } },
  },
});
