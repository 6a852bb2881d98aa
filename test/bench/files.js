import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expectSize, flush, interleave, MB, memoryGauge, succeed, time } from './measure.js';

const FILES_IN_A_FOLDER = 100;

function largeFile(path, megabytes) {
  const piece = randomBytes(MB);
  for (let n = 0; n < megabytes; n++) appendFileSync(path, piece);
  const measure = (copy) => statSync(copy).size;
  return { path, name: `one ${megabytes} MB file`, size: megabytes * MB, measure, measureInside: 'stat -c %s copy' };
}

function smallFiles(path, count) {
  for (let n = 0; n < count; n++) {
    const folder = join(path, `folder-${Math.floor(n / FILES_IN_A_FOLDER)}`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `file-${n}`), randomBytes(1000));
  }
  const measure = (copy) => readdirSync(copy).flatMap((folder) => readdirSync(join(copy, folder))).length;
  return { path, name: `${count} files of 1 kB`, size: count, measure, measureInside: 'find copy -type f | wc -l' };
}

async function compareCopies(bench, box, gauge, { path, name, size, measure, measureInside }, target) {
  const { container } = await box.inspect();
  const [inside, back] = [`${container}:/workspace/copy`, join(bench.dir, 'back')];
  const up = (copy) => async () => {
    await succeed(box, 'rm -rf copy');
    flush(bench.dir);
    const ms = await time(copy);
    expectSize(Number((await succeed(box, measureInside)).stdout), size);
    return ms;
  };
  const down = (copy) => async () => {
    flush(bench.dir);
    const ms = await time(copy);
    expectSize(measure(back), size);
    rmSync(back, { recursive: true });
    return ms;
  };
  const directions = {
    Upload: {
      ours: up(() => gauge.watch(() => box.files.upload(path, 'copy'))),
      cli: up(() => bench.cli('cp', path, inside)),
    },
    Download: {
      ours: down(() => gauge.watch(() => box.files.download('copy', back))),
      cli: down(() => bench.cli('cp', inside, back)),
    },
  };
  if (statSync(path).isFile()) {
    directions.Upload.pipe = up(() => bench.shell(`exec -i ${container} sh -c 'cat >/workspace/copy' <${path}`));
    directions.Download.pipe = down(() => bench.shell(`exec ${container} cat /workspace/copy >${back}`));
  }
  for (const [direction, contenders] of Object.entries(directions)) {
    const medians = await interleave(bench.count(3, 1), contenders, { warmUp: false });
    bench.compare(`${direction} of ${name}`, `\`${bench.engine.name} cp\``, medians, target);
    if (medians.pipe) bench.compare('The same', '`cat` through `exec`', { ...medians, cli: medians.pipe });
  }
}

/** It takes nothing for longer than the whole file would need to arrive, and then all of it. */
async function readSlowly(bench, box, size) {
  const stream = box.files.createReadStream('copy');
  await sleep(bench.count(4000, 100));
  let seen = 0;
  for await (const chunk of stream) seen += chunk.length;
  expectSize(seen, size);
}

export async function files(bench) {
  const supervisor = bench.supervisor({ sandbox: { lifetime: 'session' } });
  const box = supervisor.sandbox('files');
  const large = largeFile(join(bench.dir, 'large'), bench.count(1000, 10));
  const small = smallFiles(join(bench.dir, 'small'), bench.count(20_000, 200));
  await succeed(box, 'true');
  const gauge = memoryGauge();
  await compareCopies(bench, box, gauge, large, 1);
  await gauge.watch(() => readSlowly(bench, box, large.size));
  await compareCopies(bench, box, gauge, small, 1.3);
  bench.reportGrowth('Host memory during those, and with a slow reader', gauge);
  await supervisor.close();
}
