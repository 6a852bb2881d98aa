import { defineConfig } from 'vitest/config';
import base from '../../../vitest.config.js';

const { server, setupFiles, hookTimeout, expect } = base.test;
const files = (names) => names.map((name) => `test/backends/kubernetes/${name}.test.js`);

// These suspend the API server, change the cluster's network, read its audit log, and look at what the others have left.
const ALONE = ['outage', 'walls', 'role', 'leftovers'];

function project(name, groupOrder, include, exclude = []) {
  const common = { server, setupFiles, hookTimeout, expect, maxConcurrency: 3, testTimeout: 300_000 };
  return { test: { ...common, name, include: files(include), exclude: files(exclude), sequence: { groupOrder } } };
}

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      project('shared', 1, ['*'], [...ALONE, '*.unit']),
      ...ALONE.map((name, index) => project(name, index + 2, [name])),
    ],
  },
});
