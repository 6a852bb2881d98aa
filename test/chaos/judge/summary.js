// What a history covered, so that a clean run can be told from an empty one.
import { PHASES, phaseOf } from '../plan.js';
import { acknowledgedWrites, storyOf } from './story.js';

function counted(names) {
  const counts = new Map();
  for (const name of names.toSorted()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map((pair) => pair.join(' ')).join(', ') || 'none';
}

export function summaryOf(entries) {
  const story = storyOf(entries);
  const { all, hosts, calls, faults } = story;
  const killed = hosts.filter(({ ending, death }) => ending === 'SIGKILL' && death.askedAt);
  const unanswered = calls.filter(({ endedAt }) => endedAt === undefined);
  const phaseAtDeath = ({ name }) =>
    Object.keys(PHASES).find((phase) => unanswered.some(({ host, call }) => host === name && phaseOf(call) === phase));
  const asked = calls.filter(({ call }) => call !== 'create');
  const results = asked.flatMap(({ result }) => result ?? []);
  const spares = all('event').filter(({ event }) => event.type === 'created' && event.reason.includes('spare'));
  const packings = all('event').filter(({ event }) => event.type === 'packed');
  return [
    `Kills: ${killed.length} (${counted(killed.map((host) => phaseAtDeath(host) ?? 'between calls'))})`,
    `Other endings: ${counted(hosts.map(({ ending }) => ending).filter((ending) => ending !== 'SIGKILL'))}`,
    `Faults: ${counted(faults.filter(({ error }) => !error).map(({ name }) => name))}`,
    `Limits hit: ${counted(results.flatMap(({ limit }) => limit ?? []))}`,
    `Calls: ${asked.length}; errors: ${counted(asked.flatMap(({ code }) => code ?? []))}`,
    `Outcomes: ${counted(results.flatMap(({ outcome }) => outcome ?? []))}`,
    `Succeeded: ${counted(asked.filter(({ acknowledged }) => acknowledged).map(({ call }) => call))}`,
    `Checked: ${acknowledgedWrites(story).length} acknowledged writes, ${all('listing').length} listings, ${spares.length} spares taken, ${packings.length} packings`,
  ].join('\n');
}
