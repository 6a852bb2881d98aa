import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { brotliCompressSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { receiveParts } from '../../../dist/link/snapshots.js';
import { hashOf } from '../../../dist/policy/chunks.js';
import { ArchiveReader } from '../../../dist/state/snapshots/archive-file.js';
import { checkPart } from '../../../dist/state/snapshots/check-part.js';
import { Vault } from '../../../dist/state/snapshots/vault.js';
import { NEVER } from '../../../dist/util/abort.js';
import { ByteReader } from '../../../dist/util/byte-reader.js';
import { filesIn } from '../../support/chunks.js';

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'sandkeeper-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

const SHARER = fileURLToPath(new URL('sharer.js', import.meta.url));

/** Resolves to what it complained of. */
function killedAfter(steps, ...args) {
  const child = spawn(process.execPath, [SHARER, ...args]);
  let [done, complaint] = [0, ''];
  child.stdout.on('data', ({ length }) => {
    done += length;
    if (done >= steps) child.kill('SIGKILL');
  });
  child.stderr.on('data', (text) => {
    complaint += text;
  });
  return new Promise((resolve) => child.on('close', () => resolve(complaint)));
}

test('two hosts that snapshot, delete and sweep one store, and are killed at random, lose no chunk', async () => {
  const store = scratch();
  const live = async (host) => {
    for (let life = 0; life < 8; life++) {
      const seed = `${host}/${life}`;
      expect(await killedAfter(1 + (hashOf(Buffer.from(seed))[0] % 60), store, host, seed)).toBe('');
    }
  };
  await Promise.all(['1', '2'].map(live));
  const vault = new Vault(store);
  const albums = readdirSync(join(store, 'albums')).map((name) => vault.album(name));
  expect(albums).toHaveLength(4);
  for (const album of albums) {
    await vault.sweep(NEVER);
    for (const { parts } of await album.list())
      for await (const { bytes } of album.read(parts)) expect(String(bytes)).toMatch(/^content/);
    await album.erase();
  }
  await vault.sweep(NEVER);
  expect(filesIn(store)).toEqual([]);
}, 240_000);

async function storeWithOneSnapshot() {
  const [store, bytes] = [scratch(), Buffer.from('content')];
  const vault = new Vault(store);
  const album = vault.album('a'.repeat(32));
  await album.put(hashOf(bytes), bytes);
  const { part } = await album.index({ kind: 'disk', target: '/', bytes: 0, hashes: hashOf(bytes) });
  const snapshot = { id: '0'.repeat(12), createdAt: 0, bytes: 0, number: 1, image: 'a', imageId: 'a', parts: [part] };
  return { store, vault, album, snapshot };
}

test('a sweep leaves what is being written, and puts back what a killed one had moved aside', async () => {
  const { store, vault, album, snapshot } = await storeWithOneSnapshot();
  await vault.sweep(NEVER);
  await album.commit(snapshot);
  await album.tidy();
  const chunks = filesIn(join(store, 'chunks'));
  mkdirSync(join(store, 'doomed'), { recursive: true });
  for (const path of chunks) renameSync(path, join(store, 'doomed', `${basename(path)}.killed`));
  expect(String((await album.read(snapshot.parts).next()).value.bytes)).toBe('content');
  await vault.sweep(NEVER);
  expect([chunks.length, filesIn(join(store, 'chunks')), filesIn(join(store, 'doomed'))]).toEqual([2, chunks, []]);
});

test('no chunk is deleted beside a note of a newer format', async () => {
  const { store, vault, album } = await storeWithOneSnapshot();
  await album.tidy();
  writeFileSync(join(store, 'albums', 'a'.repeat(32), 'newer.json'), '{"format":99}');
  await expect(vault.sweep(NEVER)).rejects.toThrow('newer sandkeeper');
  expect(filesIn(join(store, 'chunks'))).toHaveLength(2);
});

const number = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
const record = (kind, payload) => Buffer.concat([Buffer.from(kind), number(payload.length), payload]);

test.each([
  ["refers to another key's chunk", record('R', hashOf(Buffer.from('a guess')))],
  ['announces a huge chunk', Buffer.concat([Buffer.from('C'), number(2 ** 31)])],
  ['sends more parts than it was asked for', record('P', Buffer.alloc(0))],
])('a capture fails whose agent %s', async (_, bytes) => {
  const run = async ({ output }) => {
    output(Buffer.concat([record('P', Buffer.alloc(0)), bytes]));
    return {};
  };
  const sink = { known: Buffer.alloc(0), async put() {} };
  await expect(receiveParts([{ kind: 'root', target: '/' }], sink, run)).rejects.toThrow('makes no sense');
});

function entry(kind, depth, name) {
  const head = Buffer.alloc(45);
  head.write(kind);
  head.writeUInt16BE(depth, 1);
  head.writeUInt32BE(name.length, 33);
  return Buffer.concat([head, Buffer.from(name)]);
}

function archiveWith(entries, told = {}) {
  const listing = Buffer.concat([entry('d', 0, '.'), ...entries]);
  const chunk = Buffer.concat([number(listing.length), listing, number(0)]);
  const parts = [{ kind: 'disk', target: '/workspace', bytes: 0, chunks: 1, ...told }];
  const heading = Buffer.from(JSON.stringify({ image: 'a', imageId: 'a', settings: {}, parts }));
  const frames = [heading, chunk, hashOf(Buffer.concat([hashOf(heading), hashOf(chunk)]))]
    .map((bytes) => brotliCompressSync(bytes))
    .flatMap((packed) => [number(packed.length), packed]);
  return Buffer.concat([Buffer.from('sandkeeper archive 1\n'), ...frames]);
}

async function read(bytes) {
  const reader = new ArchiveReader(Readable.from([bytes]));
  return reader.parts(await reader.heading(), async () => {});
}

const nested = (depth) => Array.from({ length: depth }, (_, at) => entry('d', at + 1, 'd'));

test('an archive is refused wherever it is cut short', async () => {
  const whole = archiveWith(nested(1024));
  expect(await read(whole)).toMatchObject([{ target: '/workspace' }]);
  const short = archiveWith([]);
  for (let length = 0; length < short.length; length++)
    await expect(read(short.subarray(0, length))).rejects.toThrow(/cut short|not one that/);
});

test.each([
  ['too deep', archiveWith(nested(1025)), 'more than 1024 deep'],
  ['too large', archiveWith([], { bytes: 2 ** 40 }), 'more than 256 GiB'],
  ['of too many chunks', archiveWith([], { chunks: 2 ** 30 }), 'more than 1000000 chunks'],
  ['with a name that leads out', archiveWith([entry('f', 1, '..')]), 'damaged'],
  ['with a target that is no plain path', archiveWith([], { target: '/workspace/../etc' }), 'damaged'],
  ['with something after its end', Buffer.concat([archiveWith([]), Buffer.from('x')]), 'damaged'],
  ['of a newer format', Buffer.from('sandkeeper archive 2\n'), 'newer sandkeeper'],
])('an archive %s is refused', (_, bytes, message) => expect(read(bytes)).rejects.toThrow(message));

test('a folder of an archive is refused at its 5,000,001st file', async () => {
  const group = (listing) => Buffer.concat([number(listing.length), listing]);
  const many = group(Buffer.concat(Array(10_000).fill(entry('s', 1, 'a'))));
  const groups = [group(entry('d', 0, '.')), ...Array(500).fill(many)];
  await expect(checkPart(new ByteReader(Readable.from(groups)))).rejects.toThrow('more than 5000000 files');
}, 120_000);
