import { expect, test } from 'vitest';
import { createSupervisor, docker, kubernetes, local } from '../../dist/index.js';

const egress = { proxyUrl: 'http://127.0.0.1:9', caCertPath: '/ca.crt', tokens: { KEY: 'stand-in' } };
const OPTIONS = { network: false, user: '7:7', cpus: 1, memoryMb: 64, diskMb: 64, pids: 64, shmMb: 8, tmpMb: 8 };

/** What a backend with these capabilities is told of these options: undefined if it may have them. */
function refusalOf(capabilities, sandbox) {
  const backend = { ...docker(), name: 'theirs', capabilities: { honours: [], ...capabilities } };
  try {
    createSupervisor({ backend }).sandbox('key', sandbox);
    return undefined;
  } catch ({ code, message }) {
    return `${code} ${message}`;
  }
}

test.each(Object.entries(OPTIONS))('a backend that does not name it is refused %s', (name, value) => {
  expect(refusalOf({ isolation: false }, { [name]: value })).toMatch(
    new RegExp(`^UNSUPPORTED The theirs backend .* ${name}\\.`),
  );
  expect(refusalOf({ isolation: false, honours: [name] }, { [name]: value })).toBeUndefined();
});

test('defaults, and values that restrict nothing, need no word from the backend', () => {
  expect(refusalOf({ isolation: false }, {})).toBeUndefined();
  expect(refusalOf({ isolation: false }, { network: true, pids: 0, tmpMb: 0, mounts: [] })).toBeUndefined();
});

test('a backend must say what it honours', () => {
  expect(refusalOf({ isolation: true, honours: undefined }, {})).toMatch(
    /^INVALID_OPTION options.backend.capabilities.honours must be a list/,
  );
});

test("a backend's list is all that it gets", () => {
  const capabilities = { isolation: true, honours: ['pids', 'publicNetwork'] };
  expect(refusalOf(capabilities, { pids: 64, user: '7:7', mounts: ['/a:/b'], egress })).toMatch(
    /honours mounts, user, egress\./,
  );
});

test('a backend that isolates, and has no way to the default network, is never silently open', () => {
  expect(refusalOf({ isolation: true }, {})).toMatch(/^UNSUPPORTED .*public internet.*network to true/);
  expect(refusalOf({ isolation: false }, { network: 'public' })).toMatch(/^UNSUPPORTED/);
  for (const way of ['publicNetwork', 'networkRules'])
    expect(refusalOf({ isolation: true, honours: [way] }, {})).toBeUndefined();
});

test('whatever a backend cannot do is UNSUPPORTED', () => {
  expect(refusalOf({ isolation: true }, { mounts: ['/a:/b'] })).toMatch(/^UNSUPPORTED/);
  expect(() => createSupervisor({ backend: local(), sandbox: OPTIONS })).toThrow(
    expect.objectContaining({ code: 'UNSUPPORTED' }),
  );
  expect(() => createSupervisor({ backend: kubernetes(), sandbox: OPTIONS })).not.toThrow();
});
