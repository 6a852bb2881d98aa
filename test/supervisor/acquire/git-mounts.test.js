import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { printed } from '../../support/inside.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

const SETTINGS = ['user.name=Test', 'user.email=test@example.test', 'protocol.file.allow=always'];
const git = (cwd, ...args) =>
  execFileSync('git', [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args], { cwd, stdio: 'pipe' });

/** A world with a repository, `main`, that has one commit. */
function withRepository() {
  const world = new World(mainEngine);
  git(world.dir, 'init', 'main');
  const main = join(world.dir, 'main');
  writeFileSync(join(main, 'file'), 'text');
  git(main, 'add', 'file');
  git(main, 'commit', '-m', 'first');
  const boxWith = (...mounts) => world.box({ image: mainEngine.images.debian, mounts });
  return { world, main, project: join(world.dir, 'project'), boxWith };
}

const LAYOUTS = [
  ['a worktree', /is a git worktree/, ({ main, project }) => git(main, 'worktree', 'add', project)],
  ['a clone that borrows objects', /borrows/, ({ main, project }) => git(main, 'clone', '--shared', main, project)],
  [
    'a clone whose repository is elsewhere',
    /has its git repository in/,
    ({ main, project }) => git(main, 'clone', `--separate-git-dir=${project}.git`, main, project),
  ],
  [
    'a folder whose .git is a link',
    /has its git repository in/,
    ({ main, project }) => {
      mkdirSync(project);
      symlinkSync(join(main, '.git'), join(project, '.git'));
    },
  ],
];

test.each(LAYOUTS)('%s is refused with the cause, and each fix that is named works', async (_, cause, make) => {
  const setting = withRepository();
  const { world, project, boxWith } = setting;
  make(setting);
  const mount = `${project}:/workspace`;
  const { code, message } = await failureOf(boxWith(mount).exec('git status'));
  expect({ code, message }).toMatchObject({ code: 'INVALID_OPTION', message: cause });
  expect(world.containers()).toEqual([]);

  const [more, hiding] = [...message.matchAll(/add the mount (".*?")/g)].map(([, quoted]) => JSON.parse(quoted));
  const box = boxWith(mount, more);
  const commit = 'echo more >file && git -c user.name=A -c user.email=a@example.test commit -qam second';
  expect(await printed(box, `${commit} && git log --format=%s`)).toBe('second\nfirst');
  await box.stop();
  const own = hiding.replace(/^no-git/, world.profile);
  const without = boxWith(mount, own);
  expect(await printed(without, 'cat file')).toBe('more');
  await without.stop();
  world.cli('volume', 'rm', '--force', world.profile);
});

test('a submodule is refused, and works in a mount of the project that holds it', async () => {
  const { world, main, project, boxWith } = withRepository();
  git(world.dir, 'init', 'project');
  git(project, 'submodule', 'add', main, 'part');
  const { message } = await failureOf(boxWith(`${project}/part:/workspace`).exec('git status'));
  expect(message).toMatch(/is a git submodule/);
  expect(message).toContain(`mount "${project}", which holds both`);
  expect(await printed(boxWith(`${project}:/workspace`), 'git -C part log --format=%s')).toBe('first');
});

test('a worktree of a repository that borrows objects needs those too', async () => {
  const { world, main, project, boxWith } = withRepository();
  const clone = join(world.dir, 'clone');
  git(main, 'clone', '--shared', main, clone);
  git(clone, 'worktree', 'add', project);
  const { message } = await failureOf(boxWith(`${project}:/workspace`, `${clone}/.git:${clone}/.git`).exec('true'));
  expect(message).toContain(`"${main}/.git/objects:${main}/.git/objects"`);
});

test('a container that exists is kept, with a warning, when its mount turns into a worktree', async () => {
  const { world, main, project, boxWith } = withRepository();
  mkdirSync(project);
  const first = boxWith(`${project}:/workspace`);
  await printed(first, 'touch /installed');
  await first.release();
  git(main, 'worktree', 'add', project);
  const changed = world.box({ image: mainEngine.images.debian, mounts: [`${project}:/workspace`], shmMb: 10 });
  expect(await failureOf(changed.exec('true'))).toMatchObject({ code: 'INVALID_OPTION' });
  expect(await boxWith(`${project}:/workspace`).exec('ls /installed')).toMatchObject({ exitCode: 0 });
  expect(world.eventsOf('warning')).toMatchObject([{ reason: /is a git worktree/ }]);
});

test('a .git that is a pipe, endless, or leads to no repository holds nothing up', async () => {
  const world = new World(mainEngine);
  const folders = ['pipe', 'endless', 'astray', 'circle'].map((name) => join(world.dir, name));
  for (const folder of folders) mkdirSync(folder);
  const [pipe, endless, astray, circle] = folders.map((folder) => join(folder, '.git'));
  execFileSync('mkfifo', [pipe]);
  execFileSync('truncate', ['--size=8G', endless]);
  writeFileSync(astray, `gitdir: ${world.dir}\n`);
  mkdirSync(join(circle, 'objects/info'), { recursive: true });
  writeFileSync(join(circle, 'objects/info/alternates'), '.\n'.repeat(5000));
  const box = world.box({ mounts: folders.map((folder, position) => `${folder}:/mnt/${position}`) });
  expect(await printed(box, 'ls /mnt')).toBe('0\n1\n2\n3');
});
