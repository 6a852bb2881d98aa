import * as fs from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { printed, writeFiles } from '../../support/inside.js';
import { sharingWorld } from '../../support/ports.js';
import { failureOf, mainEngine, scratchFolder } from '../../support/world.js';

/** More than the engine and the kernel hold for a reader that has paused. */
const LARGE = 16_000_000;
const CHANGED = { code: 'FILE_ERROR', message: /changed while it was read/ };

describe('in one sandbox', () => {
  let world, box, files;
  sharingWorld(mainEngine, (shared) => {
    world = shared;
    box = world.box({ image: mainEngine.images.ash });
    files = box.files;
  });

  test('a link that leads out of a download is left out and named, so the next download does not write through it', async () => {
    const [outside, copy] = [writeFiles(scratchFolder(), { 'r.txt': 'mine' }), scratchFolder()];
    await printed(box, `mkdir out; ln -s ${outside} out/reports; echo theirs >r.txt`);
    const report = await files.download('out', copy);
    await files.download('r.txt', join(copy, 'reports/r.txt'));
    expect(fs.readFileSync(join(outside, 'r.txt'), 'utf8')).toBe('mine');
    expect(report).toEqual({ linksLeftOut: [{ path: 'reports', target: outside }] });

    const asked = scratchFolder();
    expect(await files.download('out', asked, { outsideLinks: true })).toEqual({ linksLeftOut: [] });
    expect(fs.readlinkSync(join(asked, 'reports'))).toBe(outside);
  });

  test('links that lead out only together are left out, and those that stay inside are kept', async () => {
    const copy = scratchFolder();
    fs.symlinkSync(scratchFolder(), join(copy, 'hosts-own'));
    await printed(
      box,
      `mkdir -p web/d && cd web && touch file && ln -s .. d/top && ln -s d/top/.. together && ln -s ../file d/near &&
      ln -P d/near hard 2>/dev/null || ln d/near hard; ln -s /bin absolute && ln -s absolute/sh chain && ln -s d/../file round &&
      ln -s hosts-own/file through && ln -s loop loop && ln -s gone broken`,
      { shell: false },
    );
    const { linksLeftOut } = await files.download('web', copy);
    expect(fs.readdirSync(copy).sort()).toEqual(['broken', 'd', 'file', 'hosts-own', 'round']);
    expect(fs.readdirSync(join(copy, 'd')).sort()).toEqual(['near', 'top']);
    expect(linksLeftOut.map(({ path }) => path)).toEqual(['absolute', 'chain', 'hard', 'loop', 'through', 'together']);
  });

  test('a link that is itself the source gives what it leads to in the sandbox', async () => {
    const copy = join(scratchFolder(), 'copy');
    await printed(box, 'echo inside >/tmp/real; ln -s /tmp/real single');
    await files.download('single', copy);
    expect([fs.lstatSync(copy).isFile(), fs.readFileSync(copy, 'utf8')]).toEqual([true, 'inside\n']);
  });

  const fresh = () => printed(box, `mkdir -p live; : >live/é:f; dd if=/dev/null of=live/é:f bs=1 seek=${LARGE}`);
  const overwrite = 'echo new | dd of=live/é:f conv=notrunc';
  const changes = {
    shrinks: 'dd if=/dev/null of=live/é:f bs=1 seek=12000000',
    'is overwritten': overwrite,
    'is rewritten and longer': `${overwrite}; echo more >>live/é:f`,
  };

  /** The engine's client blocks this process, so nothing more is read until the script has run. */
  function meanwhile(script) {
    let hasRun = false;
    return (bytes) => {
      if (hasRun || bytes === 0) return;
      hasRun = true;
      world.cli('exec', world.containers()[0].id, 'sh', '-c', `cd /workspace; { ${script}; } 2>/dev/null`);
    };
  }

  function streamed(script, range) {
    const [stream, onProgress] = [files.createReadStream('live/é:f', range), meanwhile(script)];
    return buffer(stream.map((chunk) => onProgress(chunk.length) ?? chunk));
  }

  test.each(Object.entries(changes))('a file that %s while it is read is an error', async (how, script) => {
    const host = writeFiles(scratchFolder(), { file: 'old' });
    const reads = [
      () => files.download('live/é:f', join(host, 'file'), { onProgress: meanwhile(script) }),
      () => streamed(script, how === 'shrinks' ? undefined : { start: 1, end: LARGE - 2 }),
      () => files.download('live', host, { onProgress: meanwhile(script) }),
    ];
    for (const read of reads) {
      await fresh();
      expect(await failureOf(read()), String(read)).toMatchObject(CHANGED);
    }
    expect([fs.readdirSync(host), fs.readFileSync(join(host, 'file'), 'utf8')]).toEqual([['file'], 'old']);
  });

  test('a log that grows while it is read, and a file that is renamed over, arrive whole', async () => {
    const [host, append] = [scratchFolder(), 'echo more >>live/é:f'];
    await fresh();
    await files.download('live', host, { onProgress: meanwhile(append) });
    await files.download('live/é:f', join(host, 'file'), { onProgress: meanwhile(append) });
    expect(['é:f', 'file'].map((name) => fs.statSync(join(host, name)).size)).toEqual([LARGE, LARGE + 10]);
    expect((await streamed(append)).length).toBe(LARGE + 15);
    expect((await streamed('echo new >next; mv next live/é:f')).length).toBe(LARGE + 15);
  });

  test('readFile() gives one version of a file that is being rewritten', async () => {
    // Once a reader has got a megabyte in, both ends of the file are rewritten.
    const writer = `until grep -qs '^pos:.[0-9]\\{7\\}' /proc/[0-9]*/fdinfo/*; do :; done
      for at in 0 ${LARGE - 1}; do printf x | dd of=live/é:f bs=1 seek=$at conv=notrunc; done`;
    await fresh();
    const job = await box.spawn(writer);
    const read = await box.readFile('live/é:f');
    await job.kill();
    // The writer may also come too late, or be between its two writes.
    expect([read[0], read.at(-1)]).not.toEqual([0, 120]);
    expect(read.length).toBe(LARGE);
  });

  test("a file of the host's that shrinks or is overwritten during its upload is an error", async () => {
    const host = scratchFolder();
    const path = join(host, 'file');
    const overwriteAndGrow = () => {
      fs.writeFileSync(path, 'new', { flag: 'r+' });
      fs.truncateSync(path, 5e6);
    };
    const edits = [
      () => fs.truncateSync(path, 2e6),
      overwriteAndGrow,
      () => fs.writeFileSync(path, 'new', { flag: 'r+' }),
    ];
    for (const onProgress of edits) {
      for (const source of [path, host]) {
        fs.writeFileSync(path, Buffer.alloc(4e6));
        fs.utimesSync(path, 1e9, 1e9);
        expect(await failureOf(files.upload(source, 'sent', { onProgress }))).toMatchObject(CHANGED);
      }
    }
    expect(await failureOf(files.stat('sent'))).toMatchObject({ reason: 'not-found' });
  });

  test("a log of the host's that grows during its upload arrives", async () => {
    const host = writeFiles(scratchFolder(), { log: Buffer.alloc(4e6, 'x') });
    await files.upload(host, 'logs', { onProgress: () => fs.appendFileSync(join(host, 'log'), 'more') });
    expect((await files.stat('logs/log')).size).toBe(4e6);
  });
});
