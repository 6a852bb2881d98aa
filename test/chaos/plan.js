// What the chaos run, its hosts and its judge agree on.

/** `has` names what a key's settings allow: see `settingsOf`. */
export const KEYS = [
  { key: 'shared-a', lifetime: 'persistent', has: 'rules' },
  { key: 'shared-b', lifetime: 'persistent', has: 'flavours' },
  { key: 'shared-c', lifetime: 'persistent', has: 'limits', isNeverReset: true },
  { key: 'walled', lifetime: 'persistent', has: 'walls' },
  { key: 'project', lifetime: 'persistent', has: 'project', isNeverReset: true },
  { key: 'session', lifetime: 'session', has: 'rules' },
  { key: 'turn', lifetime: 'turn', isNeverReset: true },
];

/** The value of a variable, of a forwarded one and of a credential. */
export const SECRET = 'chaos-secret-5e1f0c7a';

export const LIMITS = { pids: 96, memoryMb: 64 };

/** A key's overrides. Hosts differ in their `flavour`, and with no `serverPort` the stage has no network to try. */
export function settingsOf({ lifetime, has }, { flavour, serverPort, project }) {
  const host = `host.docker.internal:${serverPort}`;
  const credentials = lifetime === 'persistent' ? [{ host, header: 'authorization', value: SECRET }] : [];
  return {
    lifetime,
    ...(has === 'rules' && serverPort && { network: { allow: [host], credentials } }),
    ...(has === 'walls' && serverPort && { network: 'public' }),
    ...(has === 'project' && { project }),
    ...(has === 'flavours' && { env: { FLAVOUR: flavour } }),
    ...(has === 'limits' && LIMITS),
  };
}

export const ZERO_RETENTION = { idleMs: 0, sleepMs: 0, removeMs: 0, dataMs: 0, trashMs: 0 };

const FOR_EVER = 1e15;

/** No write may be lost in `keeping`. In `fleeting` every sweep has data and trash to delete. */
export const PROFILES = {
  keeping: { idleMs: 3000, sleepMs: 4000, removeMs: 8000, dataMs: FOR_EVER, trashMs: FOR_EVER },
  fleeting: { ...ZERO_RETENTION, idleMs: 1000 },
};

/** The phase that a call is in; a kill counts for the first of these that is under way. */
export const PHASES = {
  snapshot: ['snapshot', 'rollback', 'fork', 'move', 'destroy'],
  project: ['apply'],
  server: ['serve'],
  create: ['create', 'warm'],
  reset: ['reset', 'restore'],
  teardown: ['stop', 'release', 'endTurn'],
  sweep: ['reap', 'list'],
  stream: ['start', 'forward', 'upload', 'download', 'fetch', 'knock'],
  command: ['exec', 'writeFile', 'spawn', 'interrupt', 'runaway', 'swarm', 'hog', 'mischief'],
};

export const phaseOf = (call) => Object.keys(PHASES).find((phase) => PHASES[phase].includes(call));

/** The calls that move a key's data to the trash. */
export const DISCARDING = ['reset', 'rollback'];

/** The calls that remove a key's container, whoever holds it. */
export const STOPPING = [...DISCARDING, 'stop', 'destroy'];

/** The faults that are done to the agent's server in one sandbox. */
export const ON_THE_AGENT = ['kill agent', 'stop agent'];

/** The file that hosts upload and download, each over the last copy. It is large enough to travel beside commands. */
export const FILE_NAME = 'whole';
export const FILE_BYTES = 1.5 * 2 ** 20;

/** An address of the engine's machine, which no sandbox may reach. */
export const PRIVATE_ADDRESS = '192.168.77.1';

/** How many files each change of the project has. They come into the sandbox's copy all at once. */
export const CHANGE_FILES = 8;

/** The timeouts of a served sandbox that is to outlast the run, and of one that is not. */
export const LASTING_SECONDS = 86_400;
export const BRIEF_SECONDS = 5;

/** Milliseconds on a clock that all processes share, and that no jump moves. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
