// Leaves out two in three of the cases that the files of SAME_ON_PODMAN repeat on Podman. See test/README.md.
import { beforeEach } from 'vitest';
import { SAME_ON_PODMAN, shareOf } from './suites.js';

const blockOf = (task) => (task.suite ? blockOf(task.suite) : task);
const casesIn = ({ tasks = [] }, prefix = '') =>
  tasks.flatMap((task) => (task.tasks ? casesIn(task, `${prefix}${task.name} > `) : [[prefix + task.name, task]]));

/** The cases of a `describe` on Podman that its twin on Docker runs too. */
function repeatsIn(block) {
  const twin = block.file.tasks.find(({ name }) => name === block.name.replace("'podman'", "'docker'"));
  if (!twin || twin === block) return [];
  const onDocker = new Map(casesIn(twin));
  return casesIn(block).flatMap(([name, task]) =>
    onDocker.has(name) && onDocker.get(name).mode !== 'skip' && !task.meta.differsByEngine ? [task] : [],
  );
}

beforeEach(({ task, skip }) => {
  if (!SAME_ON_PODMAN.includes(task.file.name)) return;
  const repeats = repeatsIn(blockOf(task));
  skip(repeats.includes(task) && !shareOf(repeats, 0, 3).includes(task), 'a repeat, which test:all runs');
});
