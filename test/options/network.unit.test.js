import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { createSupervisor, docker, local } from '../../dist/index.js';
import { network } from '../../dist/options/network.js';

function errorOf(sandbox, backend = docker()) {
  try {
    createSupervisor({ backend, reaper: false }).sandbox('key', sandbox);
  } catch (error) {
    return error;
  }
}

const credential = { host: 'api.example', header: 'authorization', value: 'hunter2' };
const withCredential = (change) => ({ credentials: [{ ...credential, ...change }] });

test.each(['', 'a b', 'https://a.example', 'a.example/x', '10.0.0.0/8', 'a.*.example', '*a.example', 'a:0', 'a:65536'])(
  'the rule %j is refused by its place and its text',
  (rule) => {
    const { code, message } = errorOf({ network: { deny: ['a.example', rule] } });
    expect(code).toBe('INVALID_OPTION');
    expect(message).toContain('network.deny[1]');
    expect(message).toContain(JSON.stringify(rule));
  },
);

test.each([
  ['network.allow', { allow: 'a.example' }],
  ['network.allow[0]', { allow: ['https://me:hunter2@a.example'] }],
  ['network.allow[0]', { allow: ['a.example/?token=hunter2'] }],
  ['over 10000', { allow: Array(10_001).fill('a.example') }],
  ['allow', { alow: [] }],
  ['network', ['a.example']],
  ['credentials[0].host', withCredential({ host: '*.example' })],
  ['credentials[0].header', withCredential({ header: 'authorization: hunter2' })],
  ['credentials[0].header', withCredential({ header: 'Host' })],
  ['credentials[0].value', withCredential({ value: 'hunter2\r\nx: y' })],
  ['credentials[0].value', withCredential({ value: undefined })],
  ['credentials[0]', { credentials: ['hunter2'] }],
  ['credentials', { credentials: 'hunter2' }],
  ['credentials', { credentials: credential }],
])('a mistake names %s, and no secret', (place, rules) => {
  const { code, message } = errorOf({ network: rules });
  expect([code, message]).toEqual(['INVALID_OPTION', expect.stringContaining(place)]);
  expect(message).not.toContain('hunter2');
});

test('printing the settings shows no credential', () => {
  expect(inspect(network(withCredential(), 'network'), { depth: null })).toMatch(/^(?!.*hunter2).*api\.example/s);
});

test('rules and egress go together', () => {
  expect(errorOf({ network: {}, egress: { proxyUrl: 'http://127.0.0.1:1', caCertPath: '/ca.pem' } })).toBeUndefined();
});

test.each([
  ['https://token@mirror.corp', /"https:..…@mirror.corp".*no scheme or wildcard/],
  ['*.corp', /no scheme or wildcard/],
  ...['10/8', '10.0.0.0/33', 'mirror.corp/24', '10.0.0.1:0', 'a b', ''].map((entry) => [
    entry,
    /an address or a range/,
  ]),
])('allowPrivate refuses %j', (entry, words) => {
  expect(errorOf({ allowPrivate: [entry] })).toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringMatching(words),
  });
});

test('a backend that has not promised to enforce rules is refused them', () => {
  const capabilities = { ...docker().capabilities, honours: ['network'] };
  const unable = [
    local(),
    { ...docker(), capabilities },
    ...['--network=host', '--net=bridge', '--pod=shared'].map((flag) => docker({ extraArgs: [flag] })),
  ];
  expect(unable.map((backend) => errorOf({ network: {} }, backend)?.code)).toEqual(unable.map(() => 'UNSUPPORTED'));
  expect(errorOf({ network: {} })).toBeUndefined();
});

test('a backend sees no network, and neither the rules nor a credential', () => {
  const seen = [];
  const checkSpec = (spec, given) => void seen.push(spec.network, given.network);
  errorOf({ network: withCredential() }, { ...docker(), checkSpec });
  expect(seen.slice(-2)).toEqual([false, false]);
});
