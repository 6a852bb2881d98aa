// sharer.js STORE HOST SEED: takes, copies and deletes snapshots of a few contents, and sweeps, until it is killed.
import { hashOf } from '../../../dist/policy/chunks.js';
import { Vault } from '../../../dist/state/snapshots/vault.js';
import { NEVER } from '../../../dist/util/abort.js';

const [store, host, seed] = process.argv.slice(2);
const vault = new Vault(store);
const albums = ['a', 'b'].map((letter) => vault.album(`${host}${letter}`.padEnd(32, '0')));
let draws = 0;
const random = (below) => hashOf(Buffer.from(`${seed}/${draws++}`)).readUInt32BE() % below;
const noteWith = (parts) => {
  const id = hashOf(Buffer.from(`${seed}/${draws++}`)).toString('hex', 0, 6);
  return { id, name: null, createdAt: 0, bytes: 0, number: 0, image: 'image', imageId: 'id', parts };
};

async function take(album) {
  const chunks = Array.from({ length: 3 }, () => Buffer.from(`content ${random(12)}`));
  for (const bytes of chunks) await album.put(hashOf(bytes), bytes);
  const { part } = await album.index({
    kind: 'disk',
    target: '/',
    bytes: 0,
    hashes: Buffer.concat(chunks.map(hashOf)),
  });
  await album.commit(noteWith([part]));
}

async function write() {
  for (;;) {
    const [from, to] = random(2) ? albums : albums.toReversed();
    const listed = await from.list();
    // It throws for a chunk that is lost.
    for (const { parts } of listed) for await (const _ of from.read(parts));
    if (listed.length === 0) await take(from);
    else if (random(2)) await to.commit(noteWith(listed[0].parts));
    await Promise.all([from.tidy(), to.tidy()]);
    if (listed.length > 0) await from.drop(listed[0].id);
    process.stdout.write('.');
  }
}

async function sweep() {
  for (;;) await vault.sweep(NEVER);
}

await Promise.all([write(), sweep()]);
