// The shell code and the variables that every hosted sandbox has.
import { randomBytes } from 'node:crypto';
import { AGENT_FILE, loadAgent } from '../../link/reach/binary.js';
import { awaitAgentProgram, TRUST_PROGRAM } from '../../link/reach/programs.js';
import { LINK_FOLDERS } from '../../link/scripts.generated.js';
import { NO_HOME } from '../../policy/accounts.js';
import { dataFolders } from '../../policy/layout.js';
import { SYSTEM_FOLDER, workdirFolder } from '../../policy/workdir.js';
import { quote } from '../../util/quote.js';
import type { Access, Order } from './provider.js';

/** On the sandbox's own disk, so the agent is sent once. Snapshots skip the names there that start with `sandkeeper.`. */
export const KEPT_DIRECTORY = '/var/lib/sandkeeper';
/** Where the key's storage is mounted. */
export const STORE = '/mnt/sandkeeper';
/** The image's WORKDIR is a link into this. In the home, it would be deleted with that. */
const WORKDIRS = '/var/lib/sandkeeper-workdirs';
export const FOLDERS = [...dataFolders([]), { folder: 'workdirs', target: WORKDIRS }];

const AGENT = `${KEPT_DIRECTORY}/${AGENT_FILE}`;
const ARCHITECTURES: Readonly<Record<string, string>> = { x86_64: 'x64', aarch64: 'arm64' };

const WORKDIR_NOTE = `${KEPT_DIRECTORY}/sandkeeper.workdir`;
/** For `grep -E`. The last are kept already, or hold our mounts. */
const UNKEPT = [NO_HOME, SYSTEM_FOLDER, /^\/((workspace|root)(\/.*)?|mnt)$/]
  .map(({ source }) => source.replaceAll('\\/', '/'))
  .join('|');

/** Laid over the user's image. Only a build can tell its WORKDIR. */
export const COMMON_LAYER = [
  'ENV HOME=/root',
  `RUN mkdir -p /workspace /root ${WORKDIRS} ${KEPT_DIRECTORY} && pwd -P >${WORKDIR_NOTE}`,
];

export const READ_WORKDIR = `{ read -r _SANDKEEPER_WORKDIR <${WORKDIR_NOTE}; } 2>/dev/null; export _SANDKEEPER_WORKDIR`;

/** Defines the functions that link the kept folders. */
export const LINKING = [READ_WORKDIR, `_sk_workdirs=${WORKDIRS} _sk_unkept=${quote(UNKEPT)}`, LINK_FOLDERS].join('\n');

/** The image's WORKDIR, if a mount has kept it from becoming a link. */
export async function pinnedWorkdir(access: Access, signal: AbortSignal): Promise<string | undefined> {
  const look = '_sk_place_workdir && _sk_is_pinned "$_SANDKEEPER_WORKDIR" && printf %s "$_SANDKEEPER_WORKDIR"';
  const said = await access.run(`PATH=/usr/bin:/bin:$PATH\n${LINKING}\n${look}`, signal);
  return said.startsWith('/') ? workdirFolder(said, FOLDERS)?.target : undefined;
}

/** `apart` are the service's own paths, which no snapshot may take for installs. */
export const variablesOf = ({ env }: Order, main: string, ...apart: string[]): Record<string, string> => ({
  ...env,
  _SANDKEEPER_DOOR: KEPT_DIRECTORY,
  _SANDKEEPER_APART: [
    ...FOLDERS.map(({ target }) => target),
    STORE,
    '/etc/resolv.conf',
    '/etc/hostname',
    ...apart,
  ].join(' '),
  _SANDKEEPER_KEEPER: main,
});

/** Runs the `main` of `variablesOf`, out of sight of `pgrep -f`. */
export const RUN_MAIN = 'eval "$_SANDKEEPER_KEEPER"';

/** Comes before the keeper. */
export const preparation = ({ isProxied }: Order): string =>
  [TRUST_PROGRAM, ...(isProxied ? ["echo 'nameserver 127.0.0.1' >/etc/resolv.conf"] : [])].join('\n');

/** A sandbox's first holder has its whole time to come once the agent is there, however slow the upload. */
export const keeperOf = ({ keeper }: Order): string => `${awaitAgentProgram(120)}\n${keeper}`;

export const relayLine = (patienceSeconds: number): string => `exec ${AGENT} relay ${patienceSeconds} || exit`;

export async function deliverAgent(access: Access, signal: AbortSignal): Promise<void> {
  const run = (script: string): Promise<string> => access.run(`PATH=/usr/bin:/bin:$PATH\n${script}`, signal);
  const machine = (await run(`mkdir -p ${KEPT_DIRECTORY} && uname -m`)).trim();
  if (!/^\w+$/.test(machine)) throw new Error(`it could not take the agent: ${machine}`);
  const agent = await loadAgent(ARCHITECTURES[machine] ?? machine);
  const draft = `${KEPT_DIRECTORY}/arriving.${randomBytes(6).toString('hex')}`;
  await access.put(draft, agent, signal);
  await run(`chmod 755 ${draft} && ${draft} arrived ${agent.length} && ${draft} install; rm -f ${draft}`);
}
