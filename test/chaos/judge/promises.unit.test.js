import { expect, test } from 'vitest';
import { keyId } from '../../../dist/policy/identity.js';
import { BRIEF_SECONDS, LASTING_SECONDS, SECRET } from '../plan.js';
import { judge } from './promises.js';

const KEY = 'shared-c';
const container = (creation) => ({ id: creation, creation, profile: 'keeping', key: KEY, lifetime: 'persistent' });
const call = (id, name, at, end, more) => [
  { type: 'call', host: 'h1', id, call: name, key: KEY, lifetime: 'persistent', at, ...more },
  { type: 'end', host: 'h1', id, at: at + 1, ...end },
];
const printing = (stdout) => ({ result: { outcome: 'exited', exitCode: 0, stdout } });
const folder = (kind, key, writes, more) => ({ kind, keyId: keyId(key), writes, ...more });
const lost = call('h1-2', 'exec', 20, { result: { outcome: 'lost', exitCode: null } });
const stray = [
  ...call('h1-2', 'runaway', 20, { result: { outcome: 'timeout', exitCode: null } }),
  { type: 'processes', at: 22, strays: ['h1-2'], exposed: [] },
];
const kept = { result: { data: 'kept' } };
const served = (timeout, held, more) => ({
  entries: [...call('h1-2', 'serve', 20, { result: { timeout, ...more } }), { type: 'served', held }],
});
const fault = (name, more) => [
  { type: 'fault', id: 'fault-1', name, at: 19, ...more },
  { type: 'end', id: 'fault-1', at: 21 },
];

/** One host writes a file and is killed. With no changes, every promise is kept. */
function history({ entries = [], death, disk, afterwards } = {}) {
  return [
    { type: 'host', host: 'h1', at: 0, script: { name: 'h1', profile: 'keeping', ending: 'SIGKILL' } },
    ...call('h1-1', 'exec', 10, printing('h1-1 1.first\n')),
    ...entries,
    { type: 'death', host: 'h1', at: 100, askedAt: 99, signal: 'SIGKILL', stderr: '', ...death },
    { type: 'disk', runs: ['h1-1'], folders: [folder('data', KEY, ['h1-1'])], exposed: [], ...disk },
    { type: 'afterwards', missing: [], canary: ['canary alive'], ...afterwards },
  ];
}

test.each([
  ['nothing else', {}],
  [
    'a write in the trash after a reset',
    {
      entries: call('h1-2', 'reset', 20, { result: { data: 'trashed' } }),
      disk: { folders: [folder('trash', KEY, ['h1-1'])] },
    },
  ],
  ['a command lost to a stop', { entries: [...lost, ...call('h1-3', 'stop', 20, kept)] }],
  ['a command lost to a removal by hand', { entries: [...lost, ...fault('rm', { victim: container('first') })] }],
  ['a command lost with its agent', { entries: [...lost, ...fault('kill agent', { victim: container('first') })] }],
  ['a served sandbox that lasts', served(LASTING_SECONDS, { 'h1-2': 'h1-2' })],
  ['a kill that a frozen engine holds up', { entries: [...stray, ...fault('freeze')] }],
  [
    'a listing that began before a stop ended',
    { entries: [...call('h1-2', 'stop', 20, kept), { type: 'listing', at: 20, containers: [container('first')] }] },
  ],
])('a history with %s is clean', (_, changes) => {
  expect(judge(history(changes))).toEqual([]);
});

test.each([
  [
    'One sandbox per key: two containers',
    { entries: [{ type: 'listing', containers: [container('a'), container('b')] }] },
  ],
  [
    'One sandbox per key: keeping/other shared a container',
    {
      entries: call('h1-2', 'exec', 20, printing('h1-2 1.first'), { key: 'other' }),
      disk: { runs: ['h1-1', 'h1-2'], folders: [folder('data', KEY, ['h1-1']), folder('data', 'other', ['h1-2'])] },
    },
  ],
  [
    "One sandbox per key: write h1-1 to keeping/shared-c is in another key's folder",
    { disk: { folders: [KEY, 'other'].map((key) => folder('data', key, ['h1-1'])) } },
  ],
  ['One sandbox per key: it does not work', { entries: [{ type: 'unusable', found: ['it does not work'] }] }],
  ['A command runs at most once: command h1-1 ran twice', { disk: { runs: ['h1-1', 'h1-1'] } }],
  ['A command runs at most once: command h1-1 succeeded but', { disk: { runs: [] } }],
  ['Stop means stopped: a child of h1-2', { entries: stray }],
  [
    'Stop means stopped: a container',
    { entries: [...call('h1-2', 'stop', 20, kept), { type: 'listing', at: 30, containers: [container('first')] }] },
  ],
  ['One deadline: h1 took', { death: { at: 30_000 } }],
  ['One deadline: h1 ended with 1', { death: { signal: null, code: 1 } }],
  ['Nothing leaks: a volume', { entries: [{ type: 'left', found: ['a volume'] }] }],
  ['Nothing is taken: write h1-1 to shared-c is lost', { disk: { folders: [] } }],
  ['Nothing is taken: write h1-1 to shared-c is in the trash', { disk: { folders: [folder('trash', KEY, ['h1-1'])] } }],
  ['Nothing is taken: fork h1-2 lacks', { entries: call('h1-2', 'fork', 20) }],
  ['Nothing is taken: the download is not whole', { afterwards: { downloadedBytes: 5 } }],
  [
    'Nothing is taken: command h1-2 lost',
    { entries: [...lost, ...fault('rm', { victim: { profile: 'keeping', key: 'other' } })] },
  ],
  ['Nothing is taken: a bystander', { afterwards: { missing: ['volume'] } }],
  ['Unknown is not absent: list h1-2', { entries: call('h1-2', 'list', 20, { result: { states: [] } }) }],
  ['Unknown is not absent: stop h1-2 threw', { entries: call('h1-2', 'stop', 20, { error: 'TypeError' }) }],
  ['Unknown is not absent: h1 hung', { death: { hasHung: true } }],
  [
    'You get the sandbox that you asked for',
    {
      entries: call('h1-2', 'exec', 20, printing('h1-2 1.first usual'), { flavour: 'other' }),
      disk: { runs: ['h1-1', 'h1-2'], folders: [folder('data', KEY, ['h1-1', 'h1-2'])] },
    },
  ],
  [
    'Secrets stay secret: the secret is in an event',
    { entries: [{ type: 'event', host: 'h1', event: { reason: SECRET } }] },
  ],
  ['Secrets stay secret: the secret is in a record', { disk: { exposed: ['a record'] } }],
  ['The sandbox is untrusted: h1 grew', { entries: call('h1-2', 'mischief', 20, { result: { printed: 2e6 } }) }],
  ['The sandbox is untrusted: a link was followed', { afterwards: { canary: [] } }],
  ['Safe with no options: a sandbox reached', { disk: { runs: ['h1-1', 'breach-h1-2'] } }],
  ['Safe with no options: the server gave', served(BRIEF_SECONDS, {}, { isOpenToAll: true })],
  ['Nothing is taken: the server lost', served(LASTING_SECONDS, {})],
  ['Nothing leaks: the sandbox of h1-2 outlived', served(BRIEF_SECONDS, { 'h1-2': 'h1-2' })],
  ['Nothing is taken: the project has 3 files', { entries: [{ type: 'project', changes: { 'change-h1-2': 3 } }] }],
  ['Every report is true: reset h1-2 said "kept"', { entries: call('h1-2', 'reset', 20, kept) }],
  ['Every report is true: apply h1-2', { entries: call('h1-2', 'apply', 20, { result: { arrived: 0 } }) }],
])('the judge finds "%s", and nothing else', (violation, changes) => {
  expect(judge(history(changes))).toEqual([expect.stringContaining(violation)]);
});
