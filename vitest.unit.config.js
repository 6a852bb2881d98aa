import { defineConfig } from 'vitest/config';
import base from './vitest.config.js';

export default defineConfig({
  test: {
    ...base.test,
    include: ['test/**/*.unit.test.js'],
    // Another suite's, when one of its tests runs this command.
    projects: undefined,
    globalSetup: [],
    // For a short loop. `npm test` gives each file a process of its own, and the model its full count.
    isolate: false,
    env: { MODEL_RUNS: process.env.MODEL_RUNS ?? '50' },
  },
});
