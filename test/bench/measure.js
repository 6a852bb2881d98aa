import { execFileSync } from 'node:child_process';

export const MB = 1e6;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** By nearest rank, so of 50 values it is the greatest. */
export const p99 = (values) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * 0.99) - 1];

export async function time(task) {
  const start = performance.now();
  await task();
  return performance.now() - start;
}

/** `tidy` gets the task's result, and is not timed. */
export async function timeThenTidy(task, tidy) {
  let made;
  const ms = await time(async () => (made = await task()));
  await tidy(made);
  return ms;
}

/** Each contender returns its own milliseconds. They take turns, starting with another one each round. */
export async function interleave(rounds, contenders, { warmUp = true } = {}) {
  const names = Object.keys(contenders);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = warmUp ? -1 : 0; round < rounds; round++) {
    for (const [position] of names.entries()) {
      const name = names[(position + round + 1) % names.length];
      const ms = await contenders[name]();
      if (round >= 0) samples[name].push(ms);
    }
  }
  return Object.fromEntries(names.map((name) => [name, median(samples[name])]));
}

/** A benchmark that timed a failure would flatter us. */
export async function succeed(box, command, options) {
  const result = await box.exec(command, options);
  if (result.exitCode !== 0) throw new Error(`${command}: ${JSON.stringify(result).slice(0, 300)}`);
  return result;
}

export function expectSize(found, size) {
  if (found !== size) throw new Error(`Only ${found} of ${size} came.`);
}

/** Its `watch` runs a task, and keeps the most that this process has grown by during any. */
export function memoryGauge() {
  globalThis.gc();
  const before = process.memoryUsage.rss();
  const gauge = {
    grown: 0,
    watch(task) {
      const sample = () => (gauge.grown = Math.max(gauge.grown, (process.memoryUsage.rss() - before) / MB));
      const sampler = setInterval(sample, 10);
      return task().finally(() => clearInterval(sampler));
    },
  };
  return gauge;
}

/** Otherwise a contender would pay for writing out the one before. */
export const flush = (folder) => execFileSync('sync', ['-f', folder]);
