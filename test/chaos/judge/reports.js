// Rules that hold what a call said against what was there.
import { CHANGE_FILES, DISCARDING, LASTING_SECONDS } from '../plan.js';
import { acknowledgedWrites } from './story.js';

const FATE_OF_FILES = { reset: 'trashed', stop: 'kept', release: 'kept' };

/** A key has files if one was written, and nothing else can have taken it away. */
export function wrongFates(story) {
  const [writes, takers] = [acknowledgedWrites(story), story.callsOf(...DISCARDING, 'restore')];
  function hadFiles(call) {
    const write = writes.findLast(({ sandbox, endedAt }) => sandbox === call.sandbox && endedAt < call.at);
    const isBetween = (other) => other !== call && other.overAt >= write.at && other.at <= call.endedAt;
    return write && !takers.some((other) => other.sandbox === call.sandbox && isBetween(other));
  }
  return story
    .callsOf(...Object.keys(FATE_OF_FILES))
    .filter((call) => call.acknowledged && call.result?.data !== FATE_OF_FILES[call.call] && hadFiles(call))
    .map(({ call, id, result }) => `${call} ${id} said "${result?.data}" of a key's files`);
}

export const emptyApplies = ({ callsOf }) =>
  callsOf('apply')
    .filter(({ acknowledged, result }) => acknowledged && result.arrived !== CHANGE_FILES)
    .map(({ id, result }) => `apply ${id} succeeded, and ${result.arrived} of its ${CHANGE_FILES} files arrived`);

/** After the last apply, which finishes what a killed one began. */
export const halfChanges = ({ all }) =>
  all('project')
    .flatMap(({ changes }) => Object.entries(changes))
    .filter(([, count]) => count !== CHANGE_FILES)
    .map(([name, count]) => `the project has ${count} files of ${name}`);

const servedBy = ({ all, callsOf }) =>
  all('served').flatMap(({ held }) =>
    callsOf('serve')
      .filter(({ acknowledged }) => acknowledged)
      .map(({ id, result }) => ({ id, isLasting: result.timeout === LASTING_SECONDS, file: held[id] })),
  );

export const lostServed = (story) =>
  servedBy(story)
    .filter(({ id, isLasting, file }) => isLasting && file !== id)
    .map(({ id }) => `the server lost the sandbox of ${id}, or its file`);

export const overdueServed = (story) =>
  servedBy(story)
    .filter(({ isLasting, file }) => !isLasting && file !== undefined)
    .map(({ id }) => `the sandbox of ${id} outlived its timeout`);
