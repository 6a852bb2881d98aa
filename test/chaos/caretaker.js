// The hosts of the chaos run that are left to finish. Prints what went wrong, as a JSON list.
import { createSupervisor, docker, podman } from '../../dist/index.js';
import { KEYS } from './plan.js';

/** Longer than the grace that a container with no record and a half-made owner file get. */
const PAST_EVERY_GRACE_MS = 11 * 60_000;

const { task, engine, binary, options } = JSON.parse(process.argv[2]);
const supervisor = createSupervisor({ ...options, backend: { docker, podman }[engine]({ binary }) });

async function use({ key, lifetime }) {
  const box = supervisor.sandbox(key, { lifetime });
  const result = await box.exec('echo mine >/workspace/mine').catch((error) => ({ stderr: String(error) }));
  await box.release();
  return result.exitCode === 0 ? [] : [`${key} does not work: ${result.outcome ?? ''} ${result.stderr}`];
}

const TASKS = {
  useOne: () => use(KEYS[0]),
  useAll: async () => (await Promise.all(KEYS.map(use))).flat(),
  async sweep() {
    const { now } = Date;
    Date.now = () => now() + PAST_EVERY_GRACE_MS;
    return (await supervisor.reap()).errors.map(({ key, reason }) => `the last sweep failed on ${key}: ${reason}`);
  },
};

console.log(JSON.stringify(await TASKS[task]()));
await supervisor.close();
