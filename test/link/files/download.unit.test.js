// What a sandbox answers to download() may be any entries at all.
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { receive } from '../../../dist/link/files/download.js';
import { encodeEntry } from '../../../dist/link/files/entry.js';
import { Attempt } from '../../../dist/link/files/failures.js';
import { failureOf } from '../../support/failure.js';

const TOP = { name: './', type: 'directory', mode: 0o755 };

const { S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO } = fs.constants;
const TYPES = { file: S_IFREG, link: S_IFREG, directory: S_IFDIR, symlink: S_IFLNK, fifo: S_IFIFO };

/** Only a name that starts with "./" is one of the tree's. */
const pathOf = (name) => name.replace(/^\.(\/$|(?=\/))/, '');

function bytesOf({ name, type = 'file', mode = 0o644, linkname }) {
  const contents = Buffer.from(type === 'file' ? 'written' : '');
  const link = { symlink: linkname, link: pathOf(linkname ?? '') }[type] ?? '';
  const entry = { mode: TYPES[type] | mode, mtimeMs: 0, size: contents.length, path: pathOf(name), link };
  return Buffer.concat([encodeEntry(entry), contents]);
}

function place() {
  const folder = fs.mkdtempSync(join(tmpdir(), 'sandkeeper-test-'));
  onTestFinished(() => fs.rmSync(folder, { recursive: true, force: true }));
  fs.mkdirSync(join(folder, 'outside'));
  fs.writeFileSync(join(folder, 'outside/secret'), 'secret');
  return { folder, outside: join(folder, 'outside'), hostPath: join(folder, 'copy') };
}

async function download(hostPath, entries, { maxBytes = Infinity, outsideLinks = false } = {}) {
  const bytes = Buffer.concat(entries.map(bytesOf));
  const chunks = (async function* () {
    for (let start = 0; start < bytes.length; start += 29) yield bytes.subarray(start, start + 29);
  })();
  const attempt = new Attempt('download');
  const copy = { hostPath, attempt, signal: new AbortController().signal, onMoved() {} };
  return receive(copy, { maxBytes, outsideLinks }, chunks).catch((error) => Promise.reject(attempt.onHost(error)));
}

const factsOf = (path) => {
  const { mode, mtimeMs, size, nlink } = fs.lstatSync(path);
  return { mode, mtimeMs, size, nlink };
};

test('no archive writes outside its folder, not even through the links of an earlier one', async () => {
  const { folder, outside, hostPath } = place();
  const state = () => [fs.readdirSync(outside), factsOf(outside), factsOf(join(outside, 'secret'))];
  const before = state();
  const escapes = [
    outside,
    `${outside}/secret`,
    '../outside',
    '../outside/secret',
    '../../../outside/secret',
    'a',
    './a/secret',
  ];
  const name = fc.oneof(
    { arbitrary: fc.constantFrom('./a', './b', './a/secret', './a/b', './b/secret'), weight: 12 },
    fc.constantFrom(...escapes, './a/../../outside/new'),
  );
  const type = fc.constantFrom('file', 'directory', 'symlink', 'symlink', 'link', 'fifo');
  const entry = fc.record({ name, type, linkname: fc.constantFrom(...escapes), mode: fc.constantFrom(0o6777, 0o700) });
  const archives = fc.array(fc.uniqueArray(entry, { minLength: 1, maxLength: 3 }), { minLength: 2, maxLength: 3 });
  let succeeded = 0;
  const property = fc.asyncProperty(archives, async (all) => {
    fs.rmSync(hostPath, { recursive: true, force: true });
    for (const entries of all) {
      await download(hostPath, [TOP, ...entries], { outsideLinks: true }).then(
        () => succeeded++,
        ({ code }) => expect(code).toBe('FILE_ERROR'),
      );
      expect(state()).toEqual(before);
      expect(fs.readdirSync(folder).filter((found) => found !== 'copy')).toEqual(['outside']);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.DOWNLOAD_RUNS ?? 50) });
  expect(succeeded).toBeGreaterThan(5);
});

test('no series of downloads leaves a link that leads out of the copy', async () => {
  const { hostPath } = place();
  const names = ['./a', './b', './d/a', './d/b'];
  const linkname = fc.array(fc.constantFrom('..', '..', '.', 'a', 'b', 'd'), { minLength: 1, maxLength: 3 });
  const link = fc.record({ name: fc.constantFrom(...names), linkname: linkname.map((parts) => parts.join('/')) });
  const archives = fc.array(fc.uniqueArray(link, { selector: ({ name }) => name }), { minLength: 2, maxLength: 3 });
  let followed = 0;
  const property = fc.asyncProperty(archives, async (all) => {
    fs.rmSync(hostPath, { recursive: true, force: true });
    for (const links of all) {
      await download(hostPath, [TOP, { ...TOP, name: './d' }, ...links.map((it) => ({ ...it, type: 'symlink' }))]);
      for (const path of names.map((name) => join(hostPath, name)).filter(fs.existsSync)) {
        expect(`${fs.realpathSync.native(path)}/`).toContain(`${hostPath}/`);
        followed++;
      }
    }
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.DOWNLOAD_RUNS ?? 50) });
  expect(followed).toBeGreaterThan(20);
});

test('a link that an earlier download left is replaced by a folder, and never entered', async () => {
  const { outside, hostPath } = place();
  await download(hostPath, [TOP, { name: './a', type: 'symlink', linkname: outside }], { outsideLinks: true });
  await download(hostPath, [TOP, { ...TOP, name: './a' }, { name: './a/secret', mode: 0o6755 }]);
  expect(fs.readFileSync(join(outside, 'secret'), 'utf8')).toBe('secret');
  expect(factsOf(join(hostPath, 'a/secret'))).toMatchObject({ mode: 0o100755, size: 7 });
});

test.each([
  ['bytes', [{ name: './a' }, { name: './b' }], /over 10 bytes/],
  ['depth', Array.from({ length: 260 }, (_, n) => ({ ...TOP, name: `.${'/a'.repeat(n + 1)}` })), /256 levels/],
  ['the length of a path', [{ name: `./${'a'.repeat(5000)}` }], /path of over/],
])('past the limit of %s it writes nothing', async (_, entries, message) => {
  const { folder, hostPath } = place();
  expect(await failureOf(download(hostPath, [TOP, ...entries], { maxBytes: 10 }))).toMatchObject({
    reason: 'too-large',
    message,
  });
  expect(fs.readdirSync(folder)).toEqual(['outside']);
});
