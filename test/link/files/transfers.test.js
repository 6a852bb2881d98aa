import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { printed, writeFiles } from '../../support/inside.js';
import { sharingWorld } from '../../support/ports.js';
import { failureOf, mainEngine, scratchFolder, World } from '../../support/world.js';

const sh = (script, cwd) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });
const describeTree = (root) =>
  sh(
    `find . \\( -type l -printf '%p %l\\n' \\) -o \\( -type d -printf '%p %m %Ts\\n' \\) -o -printf '%p %m %Ts %s %n\\n' | sort`,
    root,
  );

function sparseFile(bytes) {
  const path = join(scratchFolder(), 'large');
  fs.writeFileSync(path, '');
  fs.truncateSync(path, bytes);
  return path;
}

test('a git repository goes in and out, and passes git fsck on both sides', async () => {
  const box = new World(mainEngine).box({ image: mainEngine.images.debianUser });
  const folder = writeFiles(scratchFolder(), { 'repo/run.sh': 'true', 'repo/src/deep/a.txt': 'a' });
  const git = 'git -c user.name=t -c user.email=t@localhost';
  sh(`git init -q; ln -s run.sh link; git add .; ${git} commit -qm first; git gc -q`, join(folder, 'repo'));
  await box.files.upload(join(folder, 'repo'), 'repo');
  expect(
    await printed(
      box,
      `cd repo && git fsck && git status --short && echo b >b && git add b && ${git} commit -qm second`,
    ),
  ).toBe('');
  await box.files.download('.', join(folder, 'back'));
  expect(sh('git fsck --strict; git status --short; git log --format=%s', join(folder, 'back'))).toBe(
    'second\nfirst\n',
  );
});

describe('as a user other than root', () => {
  let box, files;
  sharingWorld(mainEngine, (world) => {
    box = world.box({ image: mainEngine.images.ash, user: '1234:1234', tmpMb: 1 });
    files = box.files;
  });

  test('a tree keeps its modes, links and times, and is merged into one that is there', async () => {
    const [sent, back] = [scratchFolder(), join(scratchFolder(), 'back')];
    sh(
      `mkdir -p a/empty locked; echo 1 >a/file; ln a/file twin; ln -s /etc/passwd absolute; ln -s gone broken; : >locked/none
      head -c 700000 /dev/urandom >${'n'.repeat(200)}; chmod 751 a/file; chmod 555 locked; chmod 755 .
      find . ! -type l -exec touch -d @1000000000 {} +`,
      sent,
    );
    const progress = [];
    await files.upload(sent, 'tree', { onProgress: (bytes) => progress.push(bytes) });
    await files.download('tree', back, { outsideLinks: true });
    expect([describeTree(back), progress.at(-1)]).toEqual([describeTree(sent), 700_002]);
    await printed(box, 'echo mine >tree/a/own; echo changed >tree/a/file; chmod 4755 tree/a/own');
    await files.upload(sent, 'tree');
    await files.download('tree', back, { outsideLinks: true });
    expect(sh('cat a/own a/file; stat -c %a a/own', back)).toBe('mine\n1\n755\n');
  });

  test('a name that is not UTF-8 goes in and out as it is', async () => {
    const [sent, back] = [scratchFolder(), scratchFolder()];
    const name = Buffer.from('caf\xe9', 'latin1');
    fs.writeFileSync(Buffer.concat([Buffer.from(`${sent}/`), name]), '');
    await files.upload(sent, 'latin');
    await files.download('latin', back);
    expect(fs.readdirSync(back, 'buffer')).toEqual([name]);
  });

  test('a tree is moved to another file system with its links and modes, and never into itself', async () => {
    await printed(box, 'mkdir -p far/in; cd far; echo 1 >in/a; ln in/a b; ln -s b c; mkfifo d; chmod 750 in; cd ..');
    expect((await failureOf(files.move('far', 'far/new/self'))).message).toContain('inside itself');
    await files.move('far', '/dev/shm/new/far');
    expect(
      await printed(
        box,
        'cd /dev/shm/new; echo $(ls -A . far; stat -c %a far/in; stat -c %h far/b; cat far/c); cd /workspace',
      ),
    ).toBe('.: far far: b c d in 750 2 1');
    expect(await failureOf(files.stat('far'))).toMatchObject({ reason: 'not-found' });
  });

  test('many open streams hold up no other file call', async () => {
    const streams = Array.from({ length: 300 }, (_, n) => files.createWriteStream(`many/${n}`));
    await Promise.all(streams.map((stream) => new Promise((resolve) => stream.write('x', resolve))));
    await box.writeFile('beside', '');
    await Promise.all(streams.map((stream) => finished(stream.end())));
    expect((await files.list('many')).map(({ size }) => size)).toEqual(Array(300).fill(1));
  });

  test('an upload refuses to replace a link to a folder, and changes nothing', async () => {
    await printed(box, 'mkdir -p linked/store && ln -s store linked/data');
    const sent = writeFiles(scratchFolder(), { 'data/file': '', other: '' });
    expect(await failureOf(files.upload(sent, 'linked'))).toMatchObject({
      reason: 'exists',
      message: /link to a folder/,
    });
    expect(await printed(box, 'echo $(readlink linked/data; ls -A linked linked/store)')).toBe(
      'store linked: data store linked/store:',
    );
  });

  test('a name may hold any character', async () => {
    const unit = fc.oneof(
      fc.constantFrom(...'\n\r\t \\\'"`$*?[-~.:%\x1e\x1b\x7fé张😀'),
      fc.constantFrom('$(x)', '--', '..'),
    );
    const name = fc.string({ unit, minLength: 1, maxLength: 6 }).filter((text) => !/^\.\.?$/.test(text));
    const names = [...new Set(fc.sample(name, { seed: 1, numRuns: 60 }))].sort();
    const [sent, back] = [scratchFolder(), scratchFolder()];
    writeFiles(sent, Object.fromEntries(names.map((text) => [`${text}/${text}`, text])));
    await files.upload(sent, 'odd');
    expect((await files.list('odd')).map(({ path }) => path)).toEqual(names);
    for (const text of names.slice(0, 12)) {
      const path = `odd/${text}/${text}`;
      await files.move(path, `${path}${text}`);
      expect(await files.stat(`${path}${text}`)).toMatchObject({ type: 'file', size: Buffer.byteLength(text) });
      await box.writeFile(path, await buffer(files.createReadStream(`${path}${text}`)));
      await files.remove(`${path}${text}`);
    }
    await files.download('odd', back);
    expect(sh(`diff -r ${sent} ${back}; ls -A ${back} | wc -c`)).toBe(sh(`ls -A ${sent} | wc -c`));
  });

  test('each failure has its reason', async () => {
    await printed(box, 'mkdir -p folder/inner; touch file');
    const host = writeFiles(scratchFolder(), { large: Buffer.alloc(2e6) });
    const failures = [
      ['not-found', () => files.list('none')],
      ['not-found', () => files.download('none', join(host, 'x'))],
      ['not-found', () => files.upload(join(host, 'none'), 'x')],
      ['is-directory', () => buffer(files.createReadStream('folder'))],
      ['is-directory', () => files.move('file', 'folder')],
      ['not-directory', () => files.list('file')],
      ['not-directory', () => files.upload(host, 'file')],
      ['not-empty', () => files.remove('folder')],
      ['exists', () => files.mkdir('file')],
      ['denied', () => files.upload(host, '/etc/x')],
      ['denied', () => box.writeFile('/etc/passwd', '')],
      ['no-space', () => files.upload(host, '/tmp/x')],
      ['no-space', () => files.upload(join(host, 'large'), '/tmp/x')],
      ['too-large', () => files.download('/etc/passwd', join(host, 'x'), { maxBytes: 1 })],
      ['other', () => files.download('/dev/zero', join(host, 'x'))],
    ];
    for (const [reason, call] of failures)
      expect(await failureOf(call()), String(call)).toMatchObject({ code: 'FILE_ERROR', reason });
    expect([fs.readdirSync(host), await printed(box, 'ls -A /tmp')]).toEqual([['large'], '']);
  });

  test('a transfer delays no command, and one that is cancelled leaves the old file and no draft', async () => {
    await printed(box, 'mkdir cancel; echo old >cancel/file; dd if=/dev/null of=sparse bs=1 seek=9000000000');
    const host = writeFiles(scratchFolder(), { file: 'old\n' });
    const copies = [
      (options) => files.upload(sparseFile(9e9), 'cancel/file', options),
      (options) => files.download('sparse', join(host, 'file'), options),
    ];
    for (const copy of copies) {
      const controller = new AbortController();
      let command;
      const onProgress = () => (command ??= box.exec('true').finally(() => controller.abort()));
      expect(await failureOf(copy({ signal: controller.signal, onProgress }))).toMatchObject({ message: /aborted/ });
      expect(await command).toMatchObject({ exitCode: 0 });
    }
    expect([await printed(box, 'ls -A cancel; cat cancel/file'), sh('ls -A; cat file', host)]).toEqual([
      'file\nold',
      'file\nold\n',
    ]);
  });
});

test('an upload is merged into a mount that lies in its target', async () => {
  const mounted = writeFiles(scratchFolder(), { old: 'old', 'in/kept': 'kept' });
  const box = new World(mainEngine).box({ mounts: [`${mounted}:/workspace/mounted`] });
  await box.files.upload(writeFiles(scratchFolder(), { top: '', 'mounted/old': 'new', 'mounted/in/added': '' }), '.');
  expect(sh('echo $(find . -type f | sort; cat old)', mounted)).toBe('./in/added ./in/kept ./old new\n');
  expect(await printed(box, 'echo $(ls -A)')).toBe('mounted top');
});

test("neither stop() nor a host's SIGKILL leaves a draft, in the sandbox or on the host", async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'echo old >file; dd if=/dev/null of=/tmp/sparse bs=1 seek=9000000000');
  const [workspace, downloads] = [join(world.stored('data')[0], 'workspace'), scratchFolder()];
  const names = () => [workspace, downloads].map((folder) => fs.readdirSync(folder).length);
  const host = world.host(`const { files } = supervisor.sandbox('key');
    files.createWriteStream('file').write('new');
    await files.download('/tmp/sparse', '${downloads}/file');`);
  await expect.poll(names, { interval: 10 }).toEqual([2, 1]);
  host.child.kill('SIGKILL');
  await expect.poll(names).toEqual([1, 0]);

  const stream = box.files.createWriteStream('file');
  stream.write('new');
  await expect.poll(names).toEqual([2, 0]);
  await box.stop();
  expect([sh('ls -A; cat file', workspace), stream.errored?.code]).toEqual(['file\nold\n', 'FILE_ERROR']);
});
