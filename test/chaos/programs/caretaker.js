// The hosts of the chaos run that are left to finish. Prints its findings as JSON.
import { KEYS } from '../plan.js';
import { boxOf, newSupervisor, orders } from './orders.js';
import { takeServed } from './served.js';

/** Longer than the grace that a container with no record and a half-made owner file get. */
const PAST_EVERY_GRACE_MS = 11 * 60_000;

const supervisor = newSupervisor();

async function use(sandbox) {
  const box = boxOf(supervisor, sandbox);
  const result = await box.exec('echo mine >/workspace/mine').catch((error) => ({ stderr: String(error) }));
  await box.release();
  return result.exitCode === 0 ? [] : [`${sandbox.key} does not work: ${result.outcome ?? ''} ${result.stderr}`];
}

const TASKS = {
  useOne: () => use(KEYS[1]),
  useAll: async () => (await Promise.all(KEYS.map(use))).flat(),
  async apply() {
    const { project } = boxOf(
      supervisor,
      KEYS.find(({ has }) => has === 'project'),
    );
    return project.apply().then(
      () => [],
      (error) => [`the project takes no apply: ${error}`],
    );
  },
  takeServed,
  async sweep() {
    const { now } = Date;
    Date.now = () => now() + PAST_EVERY_GRACE_MS;
    return (await supervisor.reap()).errors.map(({ key, reason }) => `the last sweep failed on ${key}: ${reason}`);
  },
};

console.log(JSON.stringify(await TASKS[orders.task]()));
await supervisor.close();
