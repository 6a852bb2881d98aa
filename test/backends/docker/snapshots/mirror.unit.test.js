import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { isUnchanged, listCommand, parseListing, TOP } from '../../../../dist/backends/docker/snapshots/listing.js';
import { planMirror } from '../../../../dist/backends/docker/snapshots/mirror.js';
import { quote } from '../../../../dist/util/quote.js';

const sh = (input, cwd) =>
  execFileSync('sh', { input, cwd, encoding: 'latin1', env: { PATH: process.env.PATH, TZ: 'UTC0', _sk_nl: '\n' } });
const list = (root) => parseListing(sh(listCommand(root)));

/** All that a copy must keep: the type, mode and link of each path, its contents, and which paths are one file. */
const describeTree = (root) =>
  sh(
    `find . -printf '%p %y %m %l\\0' | sort -z; find . -type f -print0 | sort -z | xargs -0r grep -H ''
    find . -type f -printf '%p\\0' | sort -z | xargs -0r stat -c %i | awk '{ if (!($1 in n)) n[$1] = NR; print n[$1] }'`,
    root,
  );

const path = fc
  .array(fc.constantFrom('a', 'b', '-c d', "e\n'*"), { minLength: 1, maxLength: 2 })
  .map((names) => quote(`./${names.join('/')}`));
const change = fc
  .tuple(path, path, fc.nat(99), fc.nat(6))
  .map(
    ([a, b, n, kind]) =>
      [
        `echo ${n} >>${a}`,
        `mkdir -p ${a}`,
        `rm -rf ${a}`,
        `ln -f ${a} ${b}`,
        `ln -sfn gone/${n} ${a}`,
        `mv ${a} ${b}`,
        `chmod 7${n % 8}0 ${a}`,
      ][kind],
  );

test('after any changes the next snapshot equals the tree, and the one whose files it shares is as it was', () => {
  const folder = mkdtempSync(join(tmpdir(), 'sandkeeper-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const changes = fc
    .array(change, { minLength: 6, maxLength: 14 })
    .map((steps) => `exec 2>/dev/null\n${steps.join('\n')}\ntrue`);
  const property = fc.property(changes, changes, (early, late) => {
    const [from, first, second] = ['live', 'first', 'second'].map((name) => join(folder, name));
    const copy = (to, present) => {
      const wanted = list(from);
      sh(
        planMirror({
          from,
          to,
          wanted,
          present,
          partial: new Set([TOP]),
          pinned: new Set([TOP]),
          isSame: isUnchanged,
          stays: () => false,
        }).script,
      );
      return wanted;
    };
    sh('rm -rf live first second; mkdir live first', folder);
    sh(early, from);
    const [known, before] = [copy(first, new Map()), describeTree(from)];
    sh('cp -al first second', folder);
    sh(late, from);
    copy(second, known);
    expect([describeTree(first), describeTree(second)]).toEqual([before, describeTree(from)]);
  });
  fc.assert(property, { seed: 1, numRuns: Number(process.env.MIRROR_RUNS ?? 8) });
});
