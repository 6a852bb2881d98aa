import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/vm/platforms.js'],
    setupFiles: ['test/support/patterns.js'],
    provide: { engines: [] },
    reporters: 'verbose',
    // Emulation is 15 to 35 times slower than the machine.
    testTimeout: 1_200_000,
    hookTimeout: 1_800_000,
    expect: { requireAssertions: true },
  },
});
