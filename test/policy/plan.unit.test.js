import { expect, test } from 'vitest';
import { plan } from '../../dist/policy/plan.js';

/** The steps that are taken, if each question gets its answer from `world`. */
function stepsFor(desired, { user = null, wakes = true, limits = [], hasImage = true, ...seen }) {
  const observed = { state: 'running', isOvertaken: false, changed: [], ...seen };
  const answers = {
    'ask-who-uses-it': { user },
    wake: { state: wakes ? 'running' : 'dead' },
    resize: { limits },
    'look-for-image': { hasImage },
  };
  const steps = [];
  for (let answer = {}; answer && steps.length < 10; answer = answers[steps.at(-1)])
    steps.push(plan({ mayCreate: true, onChange: 'replace', ...desired }, Object.assign(observed, answer)).name);
  return steps.join(' ');
}

test.each([
  ['a sleeping container is woken', {}, { state: 'down' }, 'wake resize attach'],
  ["one that can't wake is removed", {}, { state: 'down', wakes: false }, 'wake remove'],
  ['or left, by a caller that creates none', { mayCreate: false }, { state: 'down', wakes: false }, 'wake leave'],
  [
    'a limit changes whoever uses it',
    { onChange: 'refuse' },
    { changed: ['memoryMb'], user: 'a job' },
    'resize attach',
  ],
  [
    "one that can't change is a setting like any other",
    {},
    { changed: ['pids'], limits: 'fixed' },
    'resize ask-who-uses-it look-for-image remove',
  ],
  [
    'one that will be replaced is not woken',
    {},
    { state: 'down', changed: ['image', 'cpus'] },
    'ask-who-uses-it look-for-image remove',
  ],
  [
    'it stays until the new image is there',
    {},
    { changed: ['image'], hasImage: false },
    'ask-who-uses-it look-for-image pull',
  ],
  ['one in use is not replaced', {}, { changed: ['image'], user: 'a job' }, 'ask-who-uses-it refuse'],
  [
    'but may serve on',
    { onChange: 'when-idle' },
    { changed: ['image'], user: 'a job' },
    'ask-who-uses-it resize attach',
  ],
  [
    'unless the setting isolates',
    { onChange: 'when-idle' },
    { changed: ['network'], user: 'a job' },
    'ask-who-uses-it refuse',
  ],
  ['a rollback overrules all of that', { onChange: 'refuse' }, { isOvertaken: true, changed: ['image'] }, 'remove'],
])('%s', (_, desired, world, steps) => {
  expect(stepsFor(desired, world)).toBe(steps);
});

test("a visitor to an older container that can't be fenced is told so", () => {
  const observed = { state: 'running', isOvertaken: false, changed: [], limits: [], walls: 'missing' };
  expect(plan({ mayCreate: false, onChange: 'replace' }, observed)).toMatchObject({
    name: 'attach',
    warning: expect.stringContaining('may reach private addresses'),
  });
});
