import { execFile, execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { bareClient, started } from './contenders.js';
import { expectSize, flush, interleave, succeed, time, timeThenTidy } from './measure.js';

const FILES_IN_A_FOLDER = 100;
const LINES_IN_A_FILE = 80;

const git = (cwd, ...args) => promisify(execFile)('git', ['-c', 'gc.auto=0', ...args], { cwd });

/** Packed, as a clone is. Each file has about 2 kB of text. */
async function makeRepository(root, folders) {
  const files = Array.from({ length: folders * FILES_IN_A_FOLDER }, (_, index) => {
    const text = randomBytes(4 * LINES_IN_A_FILE)
      .toString('hex')
      .replace(/.{8}/g, 'const value = 0x$&;\n');
    const path = `folder-${Math.floor(index / FILES_IN_A_FOLDER)}/${index % FILES_IN_A_FOLDER}.js`;
    return `M 100644 inline ${path}\ndata ${text.length}\n${text}\n`;
  });
  await git('/', 'init', '--initial-branch=main', root);
  const input = `commit refs/heads/main\ncommitter Bench <> 0 +0000\ndata 0\n${files.join('')}`;
  execFileSync('git', ['fast-import', '--quiet', '--depth=0'], { cwd: root, input });
  await git(root, 'reset', '--hard');
}

export async function projects(bench) {
  const [project, clone] = [join(bench.dir, 'project'), join(bench.dir, 'clone')];
  await makeRepository(project, bench.count(200));
  const [supervisor, client] = [bench.supervisor({ sandbox: { project } }), bareClient(bench)];
  const box = supervisor.sandbox('project');
  const timed = (task, tidy) => () => {
    flush(bench.dir);
    return timeThenTidy(task, tidy);
  };
  const ready = await interleave(bench.count(3, 1), {
    cli: timed(
      () => git(bench.dir, 'clone', '--quiet', '--no-hardlinks', project, clone).then(() => started(client)),
      (id) => client.stop(id).then(() => rmSync(clone, { recursive: true })),
    ),
    ours: timed(
      () => succeed(box, 'test -s folder-1/1.js'),
      () => box.destroy(),
    ),
  });
  bench.compare(
    'A project of 20,000 files, to its first result',
    '`git clone --no-hardlinks` and a bare start',
    ready,
    1.5,
  );

  await succeed(box, 'for n in 1 2 3; do echo more >>folder-1/$n.js; done');
  for (const n of [1, 2, 3]) writeFileSync(join(project, `folder-1/${n}.js`), 'more\n', { flag: 'a' });
  const diffs = await interleave(bench.count(21), {
    cli: () => time(() => git(project, 'status')),
    ours: () => time(async () => expectSize((await box.project.diff()).files.length, 3)),
  });
  bench.compare('Its diff, after three edits', '`git status`', diffs, 3);
  await box.destroy();
  await supervisor.close();
}
