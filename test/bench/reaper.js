import { join } from 'node:path';
import PQueue from 'p-queue';
import { containerName, keyId, keyLabels, LABEL } from '../../dist/policy/identity.js';
import { FileStore } from '../../dist/state/file-store.js';
import { NEVER } from '../../dist/util/abort.js';
import { bareClient, started } from './contenders.js';
import { expectSize, interleave, succeed, time, timeThenTidy } from './measure.js';
import { BARE_START } from './speed.js';

/** Leaves the `session` containers of a host that died with its machine. They hold nothing to pack. */
async function litter(bench, count) {
  const owner = `${process.pid}-0`;
  const store = new FileStore({ stateDir: join(bench.dir, 'state'), profile: bench.profile, owner });
  const { scope } = store.identity();
  await store.tryLock(keyId('litter'), NEVER);
  await store.close(false);
  const make = (n) => () => {
    const key = `litter${n}`;
    const labels = { ...keyLabels(scope, bench.profile, key), [LABEL.lifetime]: 'session', [LABEL.owner]: owner };
    const flags = Object.entries({ ...labels, [LABEL.creation]: owner, litter: 1 }).map(
      ([name, value]) => `--label=${name}=${value}`,
    );
    return bench.cli('create', `--name=${containerName(scope, key, owner)}`, ...flags, bench.image, 'true');
  };
  await new PQueue({ concurrency: 4 }).addAll(Array.from({ length: count }, (_, n) => make(n)));
}

async function sweepTimes(bench, count, rounds) {
  const supervisor = bench.supervisor();
  const left = async () =>
    (await bench.cli('ps', '--all', '--quiet', '--filter=label=litter=1')).split('\n').filter(Boolean);
  const timed = (sweep) => async () => {
    await litter(bench, count);
    const ms = await time(sweep);
    if ((await left()).length > 0) throw new Error('The sweep left containers behind.');
    return ms;
  };
  const bare = async () => {
    const ids = await left();
    await bench.cli('container', 'inspect', ...ids);
    await bench.cli('rm', '--volumes', ...ids);
  };
  const contenders = { cli: timed(bare), ours: timed(() => supervisor.reap()) };
  const times = await interleave(rounds, contenders, { warmUp: false });
  await supervisor.close();
  return times;
}

async function sweepRow(bench, count, rounds) {
  const times = await sweepTimes(bench, count, rounds);
  bench.compare(`A sweep of a dead host's ${count} containers`, 'Bulk `ps`, `inspect` and `rm`', times, 1.5);
}

async function packingRow(bench, count) {
  const packed = new Set();
  const onEvent = ({ type, key }) => type === 'packed' && packed.add(key);
  const [supervisor, bare] = [bench.supervisor({ retention: { removeMs: 1 }, onEvent }), bareClient(bench)];
  const boxes = Array.from({ length: count }, (_, n) => supervisor.sandbox(`unused${n}`));
  async function ours() {
    for (const box of boxes) await succeed(box, 'echo work >file').then(() => box.release());
    await bench.shell(`stop $("$0" ps --quiet --filter=label=${LABEL.profile}=${bench.profile})`);
    packed.clear();
    const ms = await time(() => supervisor.reap());
    expectSize(packed.size, count);
    return ms / count;
  }
  const cli = () => timeThenTidy(() => started(bare), bare.stop);
  const times = await interleave(bench.count(3, 1), { cli, ours }, { warmUp: false });
  bench.compare(`A sweep that packs ${count} small sandboxes, for each`, BARE_START, times);
  await supervisor.close();
}

export async function sweep(bench) {
  await sweepRow(bench, bench.count(100, 3), bench.engine.name === 'docker' ? 3 : 1);
  await packingRow(bench, bench.count(10));
}

export const bigSweep = (bench) => sweepRow(bench, bench.count(1000, 3), 1);
