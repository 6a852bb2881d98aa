import { expect, test } from 'vitest';
import {
  DEFAULT_SPEC,
  defaultsOf,
  markDefaults,
  overlay,
  sandboxOptions,
  withPlainLimits,
} from '../../dist/options/sandbox.js';
import { changedSettings, fingerprintLabels, fingerprintOf } from '../../dist/policy/fingerprint.js';

function fingerprint(options, defaults = DEFAULT_SPEC) {
  const given = overlay(sandboxOptions(options, 'sandbox'), {});
  return fingerprintOf('salt', { ...defaults, ...withPlainLimits(given) }, defaultsOf(given), {});
}

const madeNow = (options) => fingerprintLabels(fingerprint(options));
const madeByFirstRelease = (options) => ({
  'sandkeeper.spec': madeNow({ pids: 256, memoryMb: 0, ...options })['sandkeeper.spec'],
});
const changes = (labels, options) => changedSettings(fingerprint(options), labels);

test('the defaults of 0.1.0 are no change while they are left unsaid', () => {
  expect(changes(madeByFirstRelease(), {})).toEqual([]);
  expect(changes(madeByFirstRelease(), { pids: 256, tmpMb: 512 })).toEqual([]);
  expect(changes(madeByFirstRelease(), { pids: 2048, tmpMb: 0 })).toEqual(['pids', 'tmpMb']);
  expect(changes(madeByFirstRelease({ pids: 99 }), {})).toEqual(['pids']);
  expect(changes(madeByFirstRelease({ pids: 0 }), {})).toEqual(['pids']);
});

test('going from a written value to the default is a change, unless they are the same', () => {
  expect(changes(madeNow({ pids: 256, tmpMb: 512 }), {})).toEqual(['pids', 'tmpMb']);
  expect(changes(madeNow({}), { pids: 256 })).toEqual(['pids']);
  expect(changes(madeNow({ pids: 2048 }), {})).toEqual([]);
});

test('a default that a later release changes is no change', () => {
  const later = fingerprint({}, { ...DEFAULT_SPEC, image: 'newer', memoryMb: 4096 });
  expect(changedSettings(later, madeNow({}))).toEqual([]);
  expect(changedSettings(later, madeNow({ image: DEFAULT_SPEC.image }))).toEqual(['image']);
});

test("a loader's defaults are treated alike, until the host writes a value of its own", () => {
  const loaded = (image) => markDefaults({ image }, 'loader', { image: ['first'] });
  expect(changes(madeByFirstRelease({ image: 'first' }), { ...loaded('second') })).toEqual([]);
  expect(changes(madeNow(loaded('second')), loaded('third'))).toEqual([]);
  expect(changes(madeByFirstRelease({ image: 'mine' }), loaded('second'))).toEqual(['image']);
  expect(changes(madeNow(loaded('second')), { ...loaded('second'), image: 'mine' })).toEqual(['image']);
  expect(changes(madeNow({}), loaded('second'))).toEqual(['image']);
});

test('no limit on memory, which was the default, is a change from "auto" only where it was written', () => {
  const madeBefore = fingerprintLabels(fingerprint({}, { ...DEFAULT_SPEC, hasAutoMemory: false }));
  expect(changes(madeBefore, {})).toEqual([]);
  expect(changes(madeNow({ memoryMb: 0 }), {})).toEqual(['memoryMb']);
  expect(changes(madeNow({}), { memoryMb: 0 })).toEqual(['memoryMb']);
  expect(changes(madeNow({}), { memoryMb: 'auto', diskMb: Infinity })).toEqual([]);
});
