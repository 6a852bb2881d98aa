import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { DEFAULT_RETENTION } from '../../dist/options/supervisor.js';
import { graceSecondsOf } from '../../dist/policy/lifecycle.js';
import { dueSteps, trashStep } from '../../dist/policy/retention.js';
import { retentionFor, trashMsFor } from '../../dist/supervisor/shared/retention.js';
import { ageOf } from '../../dist/util/stamp.js';
import { DAY, HOUR, MINUTE } from '../support/retention.js';

const NOW = 1_700_000_000_000;
const DATA = { token: 't', source: '/data', empty: false };
const EMPTY = { ...DATA, empty: true };
const HOLDERS = [{ id: '1-a', pid: 1 }];

const used = (idleMs, expectsContainer = false) => ({ key: 'key', image: 'image', idleMs, expectsContainer });

function seen(state, { lifetime = 'persistent', owner = 'unknown', ageMs = 100 * DAY, format = '1' } = {}) {
  const labels = { 'sandkeeper.format': format, 'sandkeeper.lifetime': lifetime };
  return {
    owner,
    container: { id: 'c', name: 'c', state, labels, changedAt: ageMs === null ? undefined : NOW - ageMs },
  };
}

function actions({ containers = [], retention = {}, startFrom = 'options', keepsTrash, ...entry }) {
  const observation = { containers, keepsTrash, entry: { id: 'id', revision: '1', holders: [], ...entry } };
  return dueSteps(observation, retentionFor({ settings: { startFrom, retention } }, entry.record), NOW).map(
    ({ action }) => action,
  );
}

const REMOVE = 'remove-container';

describe('the retention policy', () => {
  // biome-ignore format: a table
  test.each([
    ['an old container that was used lately', { record: used(7 * DAY - 1), containers: [seen('stopped')] }, []],
    ['a container at removeMs', { record: used(7 * DAY), data: DATA, containers: [seen('running')] }, [REMOVE]],
    ['a container and its data at dataMs', { record: used(30 * DAY), data: DATA, containers: [seen('paused')], retention: { dataMs: 30 * DAY } }, [REMOVE, 'trash-data']],
    ['data that leaves no trash', { record: used(DAY), data: DATA, retention: { dataMs: DAY, trashMs: 0 } }, ['trash-data', 'forget']],
    ["a user's data, however old", { record: used(9999 * DAY), data: DATA }, []],
    ['data just short of dataMs', { record: used(30 * DAY - 1), data: DATA, retention: { dataMs: 30 * DAY } }, []],
    ['empty data at 30 days', { record: used(30 * DAY), data: EMPTY }, ['delete-empty-data', 'forget']],
    ['empty data that is to stay', { record: used(99 * DAY), data: EMPTY, retention: { dataMs: Infinity } }, []],
    ['data under a container that stays', { record: used(99 * DAY), data: DATA, containers: [seen('stopped')], retention: { removeMs: Infinity } }, []],
    ['a record of nothing, short of 30 days', { record: used(30 * DAY - 1) }, []],
    ['a record of nothing at 30 days', { record: used(30 * DAY) }, ['forget']],
    ['a record of nothing at its own dataMs', { record: { ...used(DAY), retention: { dataMs: DAY } } }, ['forget']],
    ['a record of trash', { record: used(99 * DAY), keepsTrash: true }, []],
    ["a record that can't be dated", { record: used(0), isUndated: true }, ['adopt']],
    ['a longer retention of its own', { record: { ...used(99 * DAY), retention: { removeMs: Infinity } }, containers: [seen('stopped')] }, []],
    ['that, forgotten', { startFrom: 'defaults', record: { ...used(99 * DAY), retention: { removeMs: Infinity } }, containers: [seen('stopped')] }, [REMOVE, 'forget']],
    ['a recorded default', { startFrom: 'record', record: { ...used(7 * DAY), retention: {} }, containers: [seen('stopped')] }, [REMOVE]],
    ['a container of unknown retention', { startFrom: 'record', record: used(99 * DAY), containers: [seen('stopped')] }, []],
    ['empty data of unknown retention', { startFrom: 'record', record: used(99 * DAY), data: EMPTY }, []],
    ['an orphan of unknown retention', { startFrom: 'record', record: 'missing', containers: [seen('stopped')] }, ['adopt']],
    ['unknown retention and a flag', { startFrom: 'record', record: used(DAY), data: DATA, containers: [seen('stopped')], retention: { removeMs: 0 } }, [REMOVE]],
    ['a record of a loss that nobody has been told of', { record: used(DAY, true) }, []],
    ['a damaged record of nothing', { record: 'damaged' }, ['forget']],
    ['a damaged record of a stopped container', { record: 'damaged', containers: [seen('stopped')] }, ['adopt']],
    ['data with no record', { record: 'missing', data: DATA }, ['adopt']],
    ['a running container with no record', { record: 'missing', containers: [seen('running')] }, ['adopt']],
    ['an orphan short of twice idleMs', { record: 'missing', containers: [seen('created', { ageMs: 10 * MINUTE - 1 })] }, []],
    ['an orphan at twice idleMs', { record: 'missing', containers: [seen('removing', { ageMs: 10 * MINUTE })] }, [REMOVE]],
    ['an orphan short of 120 s', { record: 'missing', containers: [seen('stopped', { ageMs: 119_999 })], retention: { idleMs: 0 } }, []],
    ['an orphan of unknown age', { record: 'missing', containers: [seen('created', { ageMs: null })] }, []],
    ["a dead owner's container", { record: used(0), data: DATA, containers: [seen('running', { lifetime: 'turn', owner: 'dead', ageMs: 0 })] }, [REMOVE]],
    ["a live owner's container", { record: used(99 * DAY), containers: [seen('running', { lifetime: 'session', owner: 'alive' })] }, []],
    ["an unknown owner's container", { record: used(DAY), containers: [seen('running', { lifetime: 'session' })] }, []],
    ['a newer record', { record: 'newer', data: DATA, containers: [seen('stopped')] }, []],
    ['a newer container', { record: used(99 * DAY), data: DATA, containers: [seen('stopped', { format: '2' })] }, []],
  ])('on %s', (_, situation, expected) => {
    expect(actions(situation)).toEqual(expected);
  });

  test('counts trash from its arrival, and never deletes what it cannot date', () => {
    expect(trashStep({ ageMs: 6 * DAY }, DEFAULT_RETENTION)).toMatchObject({ inMs: DAY });
    expect(trashStep({ ageMs: undefined }, { trashMs: 0 })).toBeUndefined();
    expect(trashStep({ ageMs: Infinity }, { trashMs: Infinity })).toMatchObject({ inMs: 0 });
  });

  const RESET = { reason: 'reset', retention: {} };
  // biome-ignore format: a table
  test.each([
    ['by default', 'record', {}, RESET, undefined, 7 * DAY],
    ['as its entry says', 'options', {}, { ...RESET, retention: { trashMs: 90 * DAY } }, { retention: {} }, 90 * DAY],
    ["as its key's host has said since", 'record', {}, { ...RESET, retention: { trashMs: 1 } }, { retention: { trashMs: DAY } }, DAY],
    ['as the sweeper is told', 'record', { trashMs: 0 }, {}, undefined, 0],
    ["for ever where its host's retention is unknown", 'record', {}, { reason: 'reset' }, { retention: {} }, Infinity],
    ['for ever where an older release may have put it there unasked', 'options', {}, {}, { retention: {} }, Infinity],
    ['by default when told to forget', 'defaults', {}, { retention: { trashMs: Infinity } }, undefined, 7 * DAY],
  ])('keeps trash %s', (_, startFrom, retention, item, record, expected) => {
    expect(trashMsFor({ settings: { startFrom, retention } }, item, record)).toBe(expected);
  });

  test('tells a container what is left of sleepMs', () => {
    expect(graceSecondsOf({ sleepMs: HOUR }, 5 * MINUTE)).toBe(55 * 60);
    expect(graceSecondsOf({ sleepMs: MINUTE }, 5 * MINUTE)).toBe(0);
    expect(graceSecondsOf({ sleepMs: Infinity })).toBe(-1);
  });
});

describe('in any situation', () => {
  const span = fc.constantFrom(0, 1, MINUTE, 7 * DAY, 30 * DAY, 400 * DAY);
  const limit = fc.oneof(span, fc.constant(Infinity));
  const details = fc.record({
    lifetime: fc.constantFrom('persistent', 'session', 'turn'),
    owner: fc.constantFrom('alive', 'dead', 'unknown'),
    ageMs: fc.option(span),
  });
  const state = fc.constantFrom('created', 'running', 'paused', 'stopped', 'removing');
  const situations = fc.record({
    record: fc.oneof(
      fc.tuple(span, fc.boolean()).map((args) => used(...args)),
      fc.constantFrom('missing', 'damaged'),
    ),
    data: fc.constantFrom(undefined, DATA, { ...DATA, empty: true }),
    containers: fc.array(
      fc.tuple(state, details).map((args) => seen(...args)),
      { maxLength: 2 },
    ),
    retention: fc.record({ idleMs: limit, removeMs: limit, dataMs: limit }),
  });
  const always = (check) =>
    fc.assert(
      fc.property(situations, (situation) => void check(situation)),
      { numRuns: 2000, seed: 1 },
    );
  const takesData = (situation) => actions(situation).some((action) => action.endsWith('-data'));

  test("a held key loses nothing but a container that is down or a dead owner's", () => {
    always(({ containers, ...rest }) => {
      const inUse = containers.filter(
        ({ container, owner }) =>
          container.labels['sandkeeper.lifetime'] === 'persistent' ||
          (owner !== 'dead' && container.state === 'running'),
      );
      expect(actions({ ...rest, containers: inUse, holders: HOLDERS })).toEqual([]);
    });
  });

  test('data goes only when every container does, and is deleted outright only if empty', () => {
    always((situation) => {
      const due = actions(situation);
      if (takesData(situation))
        expect(due.filter((action) => action === REMOVE)).toHaveLength(situation.containers.length);
      if (due.includes('delete-empty-data')) expect(situation.data.empty).toBe(true);
    });
  });

  test('losing or damaging a record never brings the removal of data forward', () => {
    always((situation) => {
      if (situation.retention.dataMs === 0) return;
      for (const record of ['missing', 'damaged']) expect(takesData({ ...situation, record })).toBe(false);
    });
  });
});

describe('the age of a stamp', () => {
  const then = { wall: NOW, uptime: 5 * HOUR, boot: 'first' };

  test.each([
    ['the clock jumps ahead', { wall: NOW + 400 * DAY, uptime: 6 * HOUR, boot: 'first' }, HOUR],
    ['the clock jumps back', { wall: NOW - 400 * DAY, uptime: 6 * HOUR, boot: 'first' }, HOUR],
    ['the machine reboots', { wall: NOW + DAY, uptime: MINUTE, boot: 'second' }, DAY],
    ['the machine reboots with its clock behind', { wall: 0, uptime: 9 * HOUR, boot: 'second' }, undefined],
    ['the system names no boot', { wall: NOW + DAY, uptime: 6 * HOUR, boot: null }, DAY],
  ])('when %s', (_, now, age) => {
    expect(ageOf(then, now)).toBe(age);
  });

  test.each([null, 5, {}, { wall: '1', uptime: 1 }])('is unknown for %j', (stored) => {
    expect(ageOf(stored)).toBeUndefined();
  });
});
