// The twelve promises, as rules about a history. Each rule is pure, and returns what it found wrong.
import { keyId } from '../../../dist/policy/identity.js';
import { DISCARDING, FILE_BYTES, KEYS, ON_THE_AGENT, SECRET, STOPPING } from '../plan.js';
import { emptyApplies, halfChanges, lostServed, overdueServed, wrongFates } from './reports.js';
import { acknowledgedWrites, overlaps, storyOf } from './story.js';

/** `shutdownMs`, and time for a loaded machine to end a process. */
const EXIT_MS = 15_000 + 5000;
const MOST_PRINTED = 2 ** 20 + 100;
const MOST_RSS_MB = 400;
const ENDINGS = { SIGKILL: 'SIGKILL', SIGTERM: 'SIGTERM', exit: 7, throw: 1, close: 0 };

function repeated(names) {
  const seen = new Set();
  return [...new Set(names.filter((name) => seen.has(name) || !seen.add(name)))];
}

const found = ({ all }, type) => all(type).flatMap((entry) => entry.found);
const commandsThatSaw = ({ calls }) => calls.filter(({ saw }) => saw);
const foldersOf = ({ all }) => all('disk').flatMap(({ folders }) => folders);

function holds(story, kind, key, write) {
  const id = keyId(key);
  return foldersOf(story).some(
    (folder) => folder.kind === kind && folder.keyId === id && folder.writes.includes(write),
  );
}

/** Whether the engine, the container or the host itself was kept from working while a call ran. */
function wasDisturbed({ faults }, call, names) {
  const isAimed = ({ host = call.host, victim: { profile = call.profile, key = call.key } = {} }) =>
    host === call.host && `${profile}/${key}` === call.sandbox;
  return faults.some((fault) => names.includes(fault.name) && isAimed(fault) && overlaps(fault, call));
}

function duplicates({ all }) {
  // A spare has no key's label. Once taken it has the key's name, which the engine gives to only one.
  const isKeyed = ({ lifetime, key }) => lifetime === 'persistent' && key;
  return all('listing')
    .flatMap(({ containers }) => repeated(containers.filter(isKeyed).map(({ profile, key }) => `${profile}/${key}`)))
    .map((sandbox) => `two containers for ${sandbox}`);
}

function sharedContainers(story) {
  const userOf = ({ sandbox, lifetime, host }) => (lifetime === 'persistent' ? sandbox : `${sandbox} of ${host}`);
  const first = new Map();
  return commandsThatSaw(story).flatMap((call) => {
    if (!first.has(call.saw.creation)) first.set(call.saw.creation, userOf(call));
    const other = first.get(call.saw.creation);
    return other === userOf(call) ? [] : [`${userOf(call)} shared a container with ${other}`];
  });
}

function sharedFolders(story) {
  const calls = new Map(story.calls.map((call) => [call.id, call]));
  const sources = new Map(story.callsOf('fork', 'move').map(({ id, key }) => [keyId(`fork-${id}`), keyId(key)]));
  return foldersOf(story).flatMap((folder) =>
    folder.writes
      .map((id) => calls.get(id))
      .filter(({ profile, key }) => profile !== 'keeping' || keyId(key) !== (sources.get(folder.keyId) ?? folder.keyId))
      .map(({ id, sandbox }) => `write ${id} to ${sandbox} is in another key's folder`),
  );
}

function replays(story) {
  const runs = story.all('disk').flatMap((disk) => disk.runs);
  const noted = new Set(runs);
  const unseen = story
    .callsOf('exec', 'start', 'fetch')
    .filter(({ id, acknowledged }) => acknowledged && !noted.has(id));
  const crossed = commandsThatSaw(story).filter(({ id, saw }) => saw.id !== id);
  return [
    ...repeated(runs).map((id) => `command ${id} ran twice`),
    ...unseen.map(({ id }) => `command ${id} succeeded but is not in the ledger`),
    ...crossed.map(({ id, saw }) => `command ${id} was given the output of ${saw.id}`),
  ];
}

/** A kill can't reach a container that is cut off or paused, and then the command is told to have ended all the same. */
function strays(story) {
  const killed = story.callsOf('runaway').filter(({ result }) => ['timeout', 'interrupted'].includes(result?.outcome));
  return killed
    .filter(({ id, endedAt }) => story.all('processes').some(({ at, strays }) => at > endedAt && strays.includes(id)))
    .filter((call) => !wasDisturbed(story, call, ['freeze', 'restart', 'pause', ...ON_THE_AGENT]))
    .map(({ id }) => `a child of ${id} outlived its kill`);
}

function survivorsOfStops(story) {
  const lastListed = new Map();
  for (const { at, containers } of story.all('listing'))
    for (const { creation } of containers) lastListed.set(creation, at);
  const stops = story.callsOf(...STOPPING).filter(({ acknowledged }) => acknowledged);
  return commandsThatSaw(story).flatMap(({ sandbox, endedAt, saw }) =>
    stops
      .filter((stop) => stop.sandbox === sandbox && stop.at > endedAt && stop.endedAt < lastListed.get(saw.creation))
      .map(({ id, call }) => `a container of ${sandbox} outlived ${call} ${id}`),
  );
}

function wrongEndings({ hosts }) {
  return hosts.flatMap(({ name, ending, death: { at, askedAt, code, signal, stderr, hasHung } }) => {
    if (hasHung) return [];
    const isQuiet = stderr === '' || (ending === 'throw' && stderr.includes('Error: thrown on request'));
    if ((signal ?? code) !== ENDINGS[ending] || !isQuiet) return [`${name} ended with ${signal ?? code}: ${stderr}`];
    return at - askedAt > EXIT_MS ? [`${name} took ${Math.round(at - askedAt)} ms to end on ${ending}`] : [];
  });
}

function lostWrites(story) {
  // A restore displaces what another host writes after its look at the data.
  const resets = story.callsOf(...DISCARDING, 'restore');
  return acknowledgedWrites(story).flatMap(({ id, key, sandbox, at }) => {
    if (holds(story, 'data', key, id)) return [];
    if (!holds(story, 'trash', key, id)) return [`write ${id} to ${key} is lost`];
    const wasReset = resets.some((reset) => reset.sandbox === sandbox && reset.overAt >= at);
    return wasReset ? [] : [`write ${id} to ${key} is in the trash with no reset after it`];
  });
}

/** A fork or an import of a key that is never reset has all that was written there before it. */
function shortForks(story) {
  const kept = KEYS.filter(({ isNeverReset }) => isNeverReset).map(({ key }) => `keeping/${key}`);
  const forks = story
    .callsOf('fork', 'move')
    .filter(({ sandbox, acknowledged }) => acknowledged && kept.includes(sandbox));
  return forks.flatMap((fork) =>
    acknowledgedWrites(story)
      .filter(
        ({ id, key, endedAt }) => key === fork.key && endedAt < fork.at && !holds(story, 'data', `fork-${fork.id}`, id),
      )
      .map(({ id }) => `fork ${fork.id} lacks write ${id}`),
  );
}

function halfFiles(story) {
  const sizes = [
    ...foldersOf(story).map(({ keyId, wholeBytes }) => [`the upload to ${keyId}`, wholeBytes]),
    ...story.all('afterwards').map(({ downloadedBytes }) => ['the download', downloadedBytes]),
  ];
  return sizes.filter(([, bytes = FILE_BYTES]) => bytes !== FILE_BYTES).map(([what]) => `${what} is not whole`);
}

/** A command is lost only to a user's word, to the engine's or to the sandbox's own limits: never to a sweep. */
function takenInUse(story) {
  const causes = story.callsOf(...STOPPING, 'hog', 'swarm');
  return story.calls
    .filter(({ result }) => result?.outcome === 'lost')
    .filter((call) => !causes.some((cause) => cause.sandbox === call.sandbox && overlaps(cause, call)))
    .filter((call) => !wasDisturbed(story, call, ['restart', 'rm', 'kill', 'pause', ...ON_THE_AGENT]))
    .map(({ id, sandbox }) => `command ${id} lost ${sandbox} for no reason`);
}

function unknownsTakenAsAbsent({ hosts, calls, callsOf }) {
  const blind = callsOf('list').filter(({ result }) => result?.states.every((state) => state === 'absent'));
  const untyped = calls.filter(({ call, error, code }) => error && !code && call !== 'create');
  return [
    ...blind.map(({ id }) => `list ${id} missed a container that is there`),
    ...untyped.map(({ id, call, error }) => `${call} ${id} threw something other than a SandboxError: ${error}`),
    ...hosts.filter(({ death }) => death.hasHung).map(({ name }) => `${name} hung`),
  ];
}

const wrongSandboxes = (story) =>
  commandsThatSaw(story)
    .filter(({ flavour, saw }) => saw.flavour !== flavour)
    .map(({ id, flavour, saw }) => `command ${id} asked for the ${flavour} settings and got the ${saw.flavour}`);

function exposedSecrets({ all }) {
  const told = [...all('event'), ...all('end')].filter((entry) => JSON.stringify(entry).includes(SECRET));
  const labelled = all('listing').flatMap(({ containers }) => containers.filter(({ isExposing }) => isExposing));
  return [
    ...told.map(({ type, host }) => `an ${type} of ${host}`),
    ...labelled.map(({ id }) => `the labels of ${id}`),
    ...[...all('processes'), ...all('disk')].flatMap(({ exposed }) => exposed),
  ].map((place) => `the secret is in ${place}`);
}

function harmToHosts({ all, calls }) {
  const swollen = calls.filter(({ result, rssMb }) => result?.printed > MOST_PRINTED || rssMb > MOST_RSS_MB);
  return [
    ...swollen.map(({ host }) => `${host} grew past its bounds`),
    ...all('afterwards').flatMap(({ canary }) =>
      String(canary) === 'canary alive' ? [] : [`a link was followed out of a sandbox: its target holds [${canary}]`],
    ),
  ];
}

const breaches = ({ all }) =>
  all('disk')
    .flatMap(({ runs }) => runs.filter((line) => line.startsWith('breach-')))
    .map((line) => `a sandbox reached a private address: ${line}`);

const openServed = ({ callsOf }) =>
  callsOf('serve')
    .filter(({ result }) => result?.isOpenToAll)
    .map(({ id }) => `the server gave the file of ${id} to a wrong token`);

const missingBystanders = ({ all }) =>
  all('afterwards').flatMap(({ missing }) => missing.map((name) => `a bystander is gone: ${name}`));

const PROMISES = {
  'One sandbox per key': [duplicates, sharedContainers, sharedFolders, (story) => found(story, 'unusable')],
  'A command runs at most once': [replays],
  'Stop means stopped': [strays, survivorsOfStops],
  'One deadline': [wrongEndings],
  'Nothing leaks': [(story) => found(story, 'left'), overdueServed],
  'Nothing is taken': [lostWrites, shortForks, halfFiles, halfChanges, lostServed, takenInUse, missingBystanders],
  'Unknown is not absent': [unknownsTakenAsAbsent],
  'You get the sandbox that you asked for': [wrongSandboxes],
  'Secrets stay secret': [exposedSecrets],
  'The sandbox is untrusted': [harmToHosts],
  'Safe with no options': [breaches, openServed],
  'Every report is true': [wrongFates, emptyApplies],
};

/** The violations in a history's entries, each once, as `promise: what`. */
export function judge(entries) {
  const story = storyOf(entries);
  const violations = Object.entries(PROMISES).flatMap(([promise, rules]) =>
    rules.flatMap((rule) => rule(story)).map((what) => `${promise}: ${what}`),
  );
  return [...new Set(violations)];
}
