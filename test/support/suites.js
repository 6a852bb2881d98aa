// Which test files each command runs. See docs/testing.md.
import { existsSync } from 'node:fs';

/** `main` is `npm test`, `rest` is what CI runs after it, and `all` is both, with every repeat. */
export const suite = process.env.SANDKEEPER_TEST_SUITE ?? 'all';

const files = (names) => names.map((name) => `test/${name}.test.js`);
const UNIT = 'test/**/*.unit.test.js';

/** Every case of these runs once for each engine. They get Docker in `main`, and the others in `rest`. */
export const FOR_EACH_ENGINE = files([
  'conformance/conformance',
  'link/state',
  'link/output',
  'link/jobs',
  'link/files/whole',
  'supervisor/reaper/trash',
]);

/** These use no engine but the main one. */
const FOR_ONE_ENGINE = files([
  'supervisor/key/table',
  'supervisor/key/order',
  'supervisor/acquire/changed-settings',
  'supervisor/handle/streams',
  'supervisor/ports/ports',
  'end-to-end/mcp-and-command-line',
]);

/** What these test lies above the backend, so their cases on Podman mostly repeat those on Docker. */
export const SAME_ON_PODMAN = files([
  'cli/commands/run',
  'cli/commands/shell',
  'cli/configuration',
  'hermes/clean/clean',
  'supervisor/acquire/identity',
  'supervisor/acquire/recovery',
  'supervisor/exit/exit',
  'supervisor/key/waiting',
  'supervisor/pool/pool',
  'supervisor/reaper/reaper',
  'supervisor/reaper/self-watch',
]);

/** One of `count` shares of some repeated cases. In `all`, each share is the whole. */
export const shareOf = (cases, share, count) => cases.filter((_, index) => suite === 'all' || index % count === share);

export const MAIN = [UNIT, ...FOR_EACH_ENGINE, ...FOR_ONE_ENGINE];

/** The others enter an engine's network, read its files, or build images from this machine's programs. */
export const WITHOUT_ROOT = [
  UNIT,
  ...files(['conformance/conformance', 'link/state', 'link/output', 'supervisor/key/table', 'supervisor/key/order']),
];

const missing = [...MAIN, ...WITHOUT_ROOT, ...SAME_ON_PODMAN].find((path) => path !== UNIT && !existsSync(path));
if (missing && suite !== 'all') throw new Error(`${missing} is gone. Name its successor in test/support/suites.js.`);
