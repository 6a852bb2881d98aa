// What every host program of the run is told, as its one argument.
import { createSupervisor, docker, kubernetes, podman } from '../../../dist/index.js';
import { SECRET, settingsOf } from '../plan.js';

export const orders = JSON.parse(process.argv[2]);

export const newBackend = () => ({ docker, podman, kubernetes })[orders.backend.name](orders.backend.options);

/** The secret is added here, since a command line is one of the places where it is looked for. */
export function supervisorOptions() {
  const sandbox = { ...orders.options.sandbox, env: { TOKEN: SECRET }, forwardEnv: ['FORWARDED'] };
  return { ...orders.options, sandbox, hostEnv: { FORWARDED: SECRET }, backend: newBackend() };
}

export const newSupervisor = (more) => createSupervisor({ ...supervisorOptions(), ...more });

export const boxOf = (supervisor, sandbox, flavour = 'usual') =>
  supervisor.sandbox(sandbox.key, settingsOf(sandbox, { flavour, ...orders.places }));
