import { expect, test } from 'vitest';
import { portsOf, refusalOf } from '../../dist/policy/proxy-policy.js';
import { parseOpening, proxiesIn } from '../../dist/policy/public-network.js';

const policyWith = (...entries) => ({ reach: 'public', open: entries.map(parseOpening) });
const reaches = (policy, host, port = 443, resolved = undefined) =>
  refusalOf(policy, ['198.51.100.1/32', '2001:db8:5::9/64'], { host, port }, resolved) === undefined;

test.each([
  ...['0.0.0.0', '10.1.2.3', '100.100.100.200', '127.0.0.1', '168.63.129.16', '169.254.169.254', '172.31.0.1'],
  ...['192.0.0.192', '192.168.1.1', '224.0.0.1', '255.255.255.255', '198.51.100.1'],
  ...['::', '::1', 'fd00:ec2::254', 'fe80::1', 'ff02::1', '64:ff9b::a9fe:a9fe', '2001:db8:5::1'],
])('%s is closed, also as the address of a name', (address) => {
  expect([reaches(policyWith(), address), reaches(policyWith(), 'name.test', 443, address)]).toEqual([false, false]);
});

test.each(['203.0.113.7', '172.32.0.1', '198.18.0.1', '2001:db8:7::7', '64:ff9b::cb00:7107'])(
  '%s is open',
  (address) => {
    expect(reaches(policyWith(), address, 5432)).toBe(true);
  },
);

test('an exception opens its own addresses and ports', () => {
  const policy = policyWith(
    'Mirror.Corp.',
    '10.1.0.0/16:5432',
    'fd00:1::/64:80',
    '[fd00:2::/64]:80',
    'host.docker.internal:11434',
  );
  const open = [
    ['mirror.corp', 1, '10.9.9.9'],
    ['10.1.2.3', 5432],
    ['db.test', 5432, '10.1.2.3'],
    ['fd00:1::5', 80],
    ['fd00:2::5', 80],
    ['host.docker.internal', 11_434],
  ];
  const closed = [
    ['10.9.9.9', 1],
    ['10.1.2.3', 22],
    ['10.2.0.1', 5432],
    ['fd00:1::5', 81],
    ['host.docker.internal', 22],
  ];
  expect(open.filter((place) => !reaches(policy, ...place))).toEqual([]);
  expect(closed.filter((place) => reaches(policy, ...place))).toEqual([]);
  expect(portsOf(policy, 'host.docker.internal')).toEqual([11_434]);
});

test("a proxy's place is taken from its variable, without its password", () => {
  const variables = {
    HTTPS_PROXY: 'http://a:b@proxy.corp',
    http_proxy: '10.0.0.1:3128',
    ALL_PROXY: 'socks5://[fd00::1]',
    NO_PROXY: 'x',
    all_proxy: '',
  };
  expect(proxiesIn(variables)).toEqual(['proxy.corp:80', '10.0.0.1:3128', '[fd00::1]:1080']);
});
