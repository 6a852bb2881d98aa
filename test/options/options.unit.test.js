import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createSupervisor, docker, podman, SandboxError } from '../../dist/index.js';
import { mount } from '../../dist/options/mounts.js';
import { sandboxFields } from '../../dist/options/sandbox.js';
import { DEFAULT_RETENTION } from '../../dist/options/supervisor.js';

function refusal(action) {
  try {
    action();
  } catch (error) {
    expect(error).toBeInstanceOf(SandboxError);
    expect(error.code).toBe('INVALID_OPTION');
    return error.message;
  }
  throw new Error('The options were accepted.');
}

const egress = { proxyUrl: 'http://127.0.0.1:9090', caCertPath: '/ca.crt' };

/** The same mistake by both ways in, which must give the same message. */
function sandboxRefusal(sandbox) {
  const message = refusal(() => createSupervisor({ sandbox }));
  expect(refusal(() => createSupervisor().sandbox('key', sandbox))).toBe(
    message.replace('options.sandbox', 'overrides'),
  );
  return message;
}

describe('an unknown option is an error that suggests the nearest', () => {
  test.each([
    [{ stateDirectory: '/x' }, 'stateDir'],
    [{ onevent() {} }, 'onEvent'],
    [{ image: 'x' }, 'sandbox.image'],
    [{ idleMs: 1 }, 'retention.idleMs'],
    [{ retention: { idle: 1 } }, 'idleMs'],
    [{ reaper: { interval: 1 } }, 'intervalMs'],
  ])('%j', (options, meant) => {
    expect(refusal(() => createSupervisor(options))).toContain(`Did you mean "${meant}"?`);
  });

  test.each([
    [{ netwrok: false }, 'network'],
    [{ memory: 512 }, 'memoryMb'],
    [{ cpu: 1 }, 'cpus'],
    [{ pidsLimit: 1 }, 'pids'],
    [{ timeout: 1 }, 'timeoutMs'],
    [{ forward_env: [] }, 'forwardEnv'],
    [{ volumes: [] }, 'mounts'],
    [{ netwrok: undefined }, 'network'],
    [{ mounts: [{ source: '/a', target: '/a', readonly: true }] }, 'readOnly'],
    [{ egress: { ...egress, enforced: true } }, 'enforce'],
    [{ lifetime: 'sesion' }, 'session'],
  ])('sandbox %j', (sandbox, meant) => {
    expect(sandboxRefusal(sandbox)).toContain(`Did you mean "${meant}"?`);
  });

  test.each(['ports', 'privileged', 'caps', 'dns', 'name', 'x', ''])('%j is near none, and gets the list', (name) => {
    expect(sandboxRefusal({ [name]: true })).toMatch(/is not an option\. The options are: image, .*network.*\.$/);
  });

  test('a value that is near no choice gets the choices alone', () => {
    expect(sandboxRefusal({ lifetime: 'forever' })).toMatch(/"persistent", but got "forever"\.$/);
  });

  test.each([docker, podman])('%o', (backend) => {
    expect(refusal(() => backend({ extra_args: [] }))).toContain('Did you mean "extraArgs"?');
  });
});

describe('a bad value is an error that names the option and what it takes', () => {
  test.each([
    [{ image: '--privileged' }, /image must be an image reference/],
    [{ network: 'false' }, /network must be "public", true or false, or rules .* but got "false"/],
    [{ network: null }, /network must be "public", true or false, or rules .* but got null/],
    [{ memoryMb: '512m' }, /memoryMb must be a whole number/],
    [{ memoryMb: 2 }, /memoryMb must be 0 for no limit, or 6 MiB or more.* For 2 GiB, write 2048/],
    [{ diskMb: -1 }, /diskMb must be a whole number/],
    [{ cpus: Number.NaN }, /cpus must be 0 for no limit/],
    [{ pids: 3 }, /pids must be .* from 16/],
    [{ timeoutMs: 0 }, /timeoutMs must be milliseconds above 0/],
    [{ cwd: 'relative' }, /cwd must be an absolute path/],
    [{ user: 'root' }, /user must be "host" or "uid:gid"/],
    [{ labels: { 'sandkeeper.key': 'other' } }, /outside "sandkeeper."/],
    [{ env: { '1ST': 'x' } }, /must be a variable name.*"1ST"/],
    [{ env: { A: undefined } }, /env.A must be a string, a number or a boolean/],
    [{ env: { A: 'x'.repeat(130_000) } }, /env.A is over/],
    [{ env: new Map() }, /env must be a plain object/],
    [{ mounts: ['/no-target'] }, /mounts\[0\] must be "source:\/target"/],
    [{ mounts: ['/a:/b:readonly'] }, /mounts\[0\] must be/],
    [{ mounts: ['/a:/b/..'] }, /target must be an absolute path other than \//],
    [{ mounts: ['/a:/x', '/b:/x/'] }, /two mounts on \/x/],
    [{ mounts: [{ source: '/a' }] }, /target is required/],
    [{ egress: { caCertPath: '/a' } }, /proxyUrl is required/],
    [{ egress: { ...egress, hostAddress: 'name' } }, /must be an IP address/],
    [{ egress, network: false }, /egress needs a network/],
  ])('case %#', (sandbox, words) => {
    expect(sandboxRefusal(sandbox)).toMatch(words);
  });

  test.each([
    [['alpine'], /\[0\] is neither a flag nor a flag's value/],
    [['--shm-size=1g', 'stray'], /\[1\] is neither/],
    [['--read-only', '--'], /\[1\] is neither/],
    [['--label', 'sandkeeper.owner=me'], /\[1\] sets one of sandkeeper's own labels/],
    [['-lsandkeeper.key=other'], /own labels/],
    ['--read-only', /must be an array/],
  ])('extraArgs %j', (extraArgs, words) => {
    expect(refusal(() => docker({ extraArgs }))).toMatch(words);
  });
});

test.each([
  { env: { 'A=planted': '' } },
  { env: ['A=planted'] },
  { env: 'A=planted' },
  { env: { A: ['planted'] } },
  { forwardEnv: ['sk-planted'] },
  { passthroughEnv: 'planted' },
  { egress: 'http://user:planted@proxy' },
  { egress: { ...egress, proxyUrl: 'user:planted@proxy' } },
  { egress: { ...egress, token: 'planted' } },
])('a secret in the wrong place is not repeated: %j', (sandbox) => {
  expect(sandboxRefusal(sandbox)).not.toContain('planted');
});

test.each([
  ['/a b,c:/d e', { type: 'bind', source: '/a b,c', target: '/d e', readOnly: false, relabel: false }],
  ['/a:b:/c/:ro,Z', { source: '/a:b', target: '/c', readOnly: true, relabel: true }],
  ['~:/home/me', { source: homedir() }],
  ['.:/workspace:cached', { type: 'bind', source: resolve('.') }],
  ['cache:/cache', { type: 'volume', source: 'cache' }],
  ['C:\\Users\\me:/data:ro', { type: 'bind', source: 'C:\\Users\\me', target: '/data', readOnly: true }],
  ['d:/work:/work', { type: 'bind', source: 'd:/work', target: '/work' }],
])('the mount %s', (text, parsed) => {
  expect(mount(text, 'mount')).toMatchObject(parsed);
});

test('the reference lists every sandbox and retention option', () => {
  const reference = readFileSync(new URL('../../docs/options.md', import.meta.url), 'utf8');
  const names = Object.keys({ ...sandboxFields, ...DEFAULT_RETENTION });
  expect(names.filter((name) => !reference.includes(`\n| \`${name}\` |`))).toEqual([]);
});
