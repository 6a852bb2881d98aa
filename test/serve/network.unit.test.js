import { expect, test } from 'vitest';
import { network } from '../../dist/options/network.js';
import { refusalOf } from '../../dist/policy/proxy-policy.js';
import { narrow } from '../../dist/serve/sandboxes/network.js';

const ALL = '0.0.0.0/0';
const RULES = {
  allow: ['*.corp.test', 'db.test:5432', 'inside.test'],
  deny: ['secret.corp.test'],
  credentials: [{ host: 'git.test', header: 'Authorization', value: 'operator' }],
};

const ask = (template, { headers = {}, ...egress }) =>
  narrow(template, { allowOut: [], denyOut: [], ...egress }, headers);

/** As the host's proxy decides it. */
function reaches(rules, target, address = '93.184.216.34') {
  const [host, port = 443] = target.split(':');
  return (
    refusalOf({ reach: network(rules, 'network') }, ['198.41.0.4/32'], { host, port: Number(port) }, address) ===
    undefined
  );
}

test.each(['public', true, false, RULES])('a request that asks for all gets what its template has: %j', (template) => {
  expect([ask(template, {}), ask(template, { hasInternet: true, allowOut: [ALL] })]).toEqual([undefined, undefined]);
  expect(ask(template, { hasInternet: false })).toBe(false);
});

test.each(['public', true])('under the template %s, no rule opens a private place', (template) => {
  const rules = ask(template, {
    denyOut: [ALL],
    allowOut: ['example.com', '10.0.0.5/32', 'host.docker.internal:3928'],
  });
  expect([reaches(rules, 'example.com'), reaches(rules, 'example.org')]).toEqual([true, false]);
  for (const address of ['10.0.0.5', '127.0.0.1', '169.254.77.7', '198.41.0.4'])
    expect(reaches(rules, 'example.com', address)).toBe(false);
  expect([reaches(rules, '10.0.0.5'), reaches(rules, 'host.docker.internal:3928', '127.0.0.1')]).toEqual([
    false,
    false,
  ]);
});

test.each(['other.test', 'corp.test', '*.test', 'db.test', 'a.corp.test:22', '*:5432', 'evilcorp.test'])(
  'the rule %s is refused under rules that lack it, and under no network',
  (rule) => {
    for (const template of [RULES, false])
      expect(() => ask(template, { allowOut: [rule] })).toThrow(/does not include/);
  },
);

test("a template's denials stay, and its wildcard opens no private address for an exact name", () => {
  const rules = ask(RULES, { allowOut: ['a.corp.test', 'secret.corp.test'] });
  expect(['a.corp.test', 'secret.corp.test', 'git.test'].map((host) => reaches(rules, host))).toEqual([
    true,
    false,
    false,
  ]);
  expect(reaches(rules, 'a.corp.test', '10.0.0.5')).toBe(false);
  expect(reaches(ask(RULES, { allowOut: ['inside.test'] }), 'inside.test', '10.0.0.5')).toBe(true);
});

test('a denial holds on every port', () => {
  expect(reaches(ask(RULES, { denyOut: ['db.test'] }), 'db.test:5432')).toBe(false);
});

test("a header opens no host, and replaces none of the template's", () => {
  const headers = { 'git.test': { authorization: 'client', 'x-more': '1' }, 'inside.test': { 'x-more': '2' } };
  expect(ask(RULES, { allowOut: ['git.test'], headers }).credentials.map(({ value }) => value)).toEqual([
    'operator',
    '1',
  ]);
  expect(() => ask(RULES, { headers: { 'other.test': { a: 'b' } } })).toThrow(/does not include other.test/);
});

test('a range is refused, and not taken for a name', () => {
  expect(() => ask('public', { denyOut: ['8.8.8.0/24'] })).toThrow(/another range/);
});

test('all of IPv6 is not taken for the whole internet', () => {
  expect(() => ask('public', { allowOut: ['::/0'], denyOut: [ALL] })).toThrow(/only beside/);
  expect(ask('public', { allowOut: ['::/0', ALL] })).toBeUndefined();
});
