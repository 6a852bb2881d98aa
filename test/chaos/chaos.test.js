import { expect, test } from 'vitest';
import { chaos, LONG } from './command.js';

test.each([
  ['docker', 28],
  ['podman-rootless', 14],
])('no promise is broken on %s as %i hosts are killed', LONG, async (engine, kills) => {
  const { code, output } = await chaos(`--kills=${kills}`, `--engine=${engine}`);
  expect(code, output).toBe(0);
  expect(output).toMatch(new RegExp(`^Kills: ${kills} `, 'm'));
  expect(output).toMatch(/^Other endings: SIGTERM \d.*exit \d/m);
  expect(output).toMatch(
    /^Faults: clock \d.*descriptors \d.*errors \d.*freeze \d.*full disk \d.*restart \d.*suspend \d/m,
  );
  expect(output).toMatch(
    /^Succeeded: apply .*download .*fetch .*fork .*forward .*knock .*move .*rollback .*serve .*snapshot .*start .*upload /m,
  );
  expect(output).toMatch(/^Checked: [1-9]\d* acknowledged writes.* [1-9]\d* spares taken/m);
});

test('a planted replay, lost write, leak and sweep of what is not ours are each caught', LONG, async () => {
  const guards = ['run-once', 'trash', 'volumes', 'scope'];
  const { code, output } = await chaos('--kills=0', ...guards.map((guard) => `--break=${guard}`));
  expect(code, output).toBe(1);
  for (const violation of ['ran twice', 'to shared-a is lost', 'one of the volumes is left', 'a bystander is gone'])
    expect(output).toContain(violation);
});

test('a planted open network, false report and half apply are each caught', LONG, async () => {
  const { code, output } = await chaos('--kills=0', '--break=fence', '--break=report', '--break=apply');
  expect(code, output).toBe(1);
  for (const violation of ['reached a private address', `said "none" of a key's files`, 'of its 8 files arrived'])
    expect(output).toContain(violation);
});

test('a planted duplicate is caught', LONG, async () => {
  const { code, output } = await chaos('--kills=0', '--break=one-name');
  expect(code, output).toBe(1);
  expect(output).toContain('One sandbox per key: two containers for keeping/shared-a');
});
