import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.js'],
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
