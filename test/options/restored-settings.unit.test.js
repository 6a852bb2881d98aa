import { expect, test } from 'vitest';
import { importedSettings } from '../../dist/options/imported-settings.js';
import { restoredSettings } from '../../dist/options/restored-settings.js';

const rules = (allow, deny = []) => ({ allow, deny, credentials: [] });
const egress = { proxyUrl: 'http://127.0.0.1:9090' };

// biome-ignore format: a table
test.each([
  ['a network that was closed', { network: true }, { network: false }, { network: false }],
  ['a network that is closed now', { network: false }, { network: true }, { network: false }],
  ['rules over the default', {}, { network: rules(['a']) }, { network: rules(['a']) }],
  ['the default over an open network', { network: true }, {}, {}],
  ['what both sets of rules allow', { network: rules(['a', 'b'], ['x']) }, { network: rules(['b', 'c'], ['y']) }, { network: rules(['b'], ['x', 'y']) }],
  ['the lower of each limit', { cpus: 1, memoryMb: 0 }, { cpus: 2, memoryMb: 64, pids: 0 }, { cpus: 1, memoryMb: 64 }],
  ['no limit that is higher than the default', {}, { pids: 5000, shmMb: 1024 }, {}],
  ['the default of a limit, where that was lower', { pids: 0, shmMb: 1024 }, {}, {}],
  ['the default of memory and disk, where they are unlimited now', { memoryMb: 0, diskMb: null }, {}, {}],
  ['a number over "auto"', { memoryMb: 'auto' }, { memoryMb: 64 }, { memoryMb: 64 }],
  ['no egress if its network is closed now', { network: false }, { egress }, { network: false }],
  ['its egress beside the rules that it had', { egress }, { network: rules(['a']) }, { egress, network: rules(['a']) }],
  ['only the private places that it had then too', { allowPrivate: ['a', 'b'] }, { allowPrivate: ['b', 'c'] }, { allowPrivate: ['b'] }],
  ['the egress that it had', {}, { egress }, { egress }],
  ['the user and image, unless others were said since', { image: 'new' }, { image: 'old', user: '1:1' }, { image: 'new', user: '1:1' }],
  ['no mount or variable that was dropped since', {}, { mounts: [{ source: '/a' }], forwardEnv: ['A'] }, {}],
])('a restored key gets %s', (_, now, then, settings) => {
  expect(restoredSettings({ settings: now }, { settings: then })).toEqual({ settings });
});

test('a restored key with no record gets all that it had', () => {
  const then = { settings: { network: true, forwardEnv: ['A'] } };
  expect(restoredSettings(undefined, then)).toEqual(then);
});

test.each([{ memoryMb: 0, diskMb: null, pids: 0 }, { memoryMb: 2 ** 30 }])(
  'an archive lifts no default limit with %j',
  (told) => {
    const { remembered } = importedSettings(undefined, { ...told, cpus: 1 }, 'image');
    expect(remembered.settings).toEqual({ image: 'image', cpus: 1 });
  },
);
