import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, renameSync, rmSync, symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { local } from '../../dist/index.js';
import { deriveImage } from '../../fixtures/images/images.js';
import { printed, warningsOf } from '../support/inside.js';
import { HostProject, LINES, summary } from '../support/projects.js';
import { engineNamed, failureOf, mainEngine, scratchFolder, World } from '../support/world.js';

const { images } = mainEngine;

function boxOn(project, options) {
  const world = new World(mainEngine);
  return { world, box: world.box({ image: images.debian, project: project.root, ...options }) };
}

describe('the copy', () => {
  test('has the history, the uncommitted work and the user, and no secret or hook', async () => {
    const project = HostProject.committed({ '.gitignore': '.env\n*.log\n', a: 'one\n', gone: '', 'src/b': 'two\n' });
    project.write({ '.env': 'SECRET-ignored', 'kept.log': 'tracked all the same\n' }).git('add', '--force', 'kept.log');
    project.commit('Second').git('tag', 'v1');
    project.git('stash', '--all');
    const stash = project.git('rev-parse', 'stash^3:.env');
    project.git('stash', 'apply');
    project.git('remote', 'add', 'origin', 'https://ada:SECRET-url@example.test/shop.git');
    project.git('config', 'http.extraHeader', 'authorization: SECRET-header');
    project.write({ a: 'staged\n', '.git/info/exclude': 'private\n', private: 'SECRET-excluded' }).git('add', 'a');
    project.write({ 'src/b': 'edited\n', 'new/ü x': 'new\n', '.git/hooks/pre-commit': 'SECRET-hook' });
    rmSync(project.at('gone'));
    const [status, before] = [project.git('status', '--short'), project.tree({ withGit: true })];

    const { box } = boxOn(project);
    expect(await printed(box, 'git status --short')).toBe(status);
    expect(await printed(box, 'git fsck --no-dangling && git log --format=%s%d')).toBe(
      'Second (HEAD -> main, tag: v1)\nBegin',
    );
    expect(await printed(box, 'git config user.name; git config user.email; git remote get-url origin')).toBe(
      'Ada User\nada@example.test\nhttps://example.test/shop.git',
    );
    expect(await printed(box, `grep -rl SECRET- /workspace /root; git cat-file -e ${stash}; echo $?`)).toBe('1');
    expect(await box.project.diff()).toEqual({ files: [], patch: '' });

    await printed(box, 'echo more >>kept.log; echo noise >other.log');
    expect(summary(await box.project.diff())).toEqual(['modified kept.log']);
    expect(project.tree({ withGit: true })).toEqual(before);
  });

  test('goes with the data through a stop, a fork, a rollback and packing, and a reset discards it', async () => {
    const project = HostProject.committed({ a: LINES, b: 'b\n' });
    const { world, box } = boxOn(project, { image: images.bash });
    await printed(box, 'echo first >>a');
    const { id } = await box.snapshot();
    const twin = await box.fork('twin');
    await printed(twin, 'echo twin >b; rm -rf .git');
    await printed(box, 'rm a');
    await box.stop();
    project.write({ late: 'made after the copy\n' });

    expect(summary(await box.project.diff())).toEqual(['deleted a']);
    expect(summary(await twin.project.diff())).toEqual(['modified a', 'modified b']);
    await box.rollback(id);
    const unaware = world.supervisor().sandbox('key');
    expect(summary(await unaware.project.diff())).toEqual(['modified a']);
    expect((await world.supervisor().attach('key').settings()).project).toBe(project.root);
    await twin.release();
    world.cli('kill', world.containers().find(({ key }) => key === 'twin').id);
    await world.supervisor({ retention: { removeMs: 0 } }).reap();
    expect(world.eventsOf('packed')).toMatchObject([{ key: 'twin' }]);
    await twin.project.apply();
    expect([project.read('a'), project.read('b')]).toEqual([`${LINES}first\n`, 'twin\n']);

    await box.reset();
    expect(await printed(box, 'cat b late')).toBe('twin\nmade after the copy');
  });

  test('is made once when two hosts begin together, and of what the image has there only ignored files stay', async () => {
    const project = HostProject.committed({ '.gitignore': 'node_modules\n', a: 'host\n' });
    const image = deriveImage(mainEngine, images.debianProject, [
      'RUN cd /workspace && mkdir node_modules && touch a node_modules/x',
    ]);
    const { world, box } = boxOn(project, { image });
    const other = world.box({ image, project: project.root });
    await Promise.all([printed(box, 'echo one >>a'), printed(other, 'echo one >>a')]);
    expect(await printed(box, 'cat a; ls . node_modules | xargs; git log --format=%s')).toBe(
      'host\none\none\n.: a node_modules node_modules: x\nBegin',
    );
  });

  test('never replaces what a key already has', async () => {
    const [world, project] = [new World(mainEngine), new HostProject({ a: 'host\n' })];
    const supervisor = world.supervisor();
    await printed(supervisor.sandbox('key'), 'echo mine >a');
    const box = supervisor.sandbox('key', { project: project.root });
    expect(await printed(box, 'cat a')).toBe('mine');
    expect(warningsOf(world)).toMatchObject([/was not copied, since \/workspace has other files/]);
    expect(await failureOf(box.project.diff())).toMatchObject({ code: 'NOT_FOUND', message: /has no copy/ });

    await box.reset();
    await box.prewarm();
    const elsewhere = world.box({ project: new HostProject({ a: 'host\n' }).root });
    for (const call of [() => elsewhere.project.apply(), () => elsewhere.exec('true')])
      expect(await failureOf(call())).toMatchObject({ code: 'SPEC_CONFLICT', message: /another project/ });
  });

  test('of a project that is missing, too large or in a merge is an error that names the cause', async () => {
    const world = new World(mainEngine);
    const attempt = (project, more) => failureOf(world.box({ project, ...more }).exec('true'));
    expect(await attempt('/no/such/project')).toMatchObject({ code: 'INVALID_OPTION', message: /does not exist/ });

    const project = HostProject.committed({ a: 'one\n' });
    project.git('checkout', '--quiet', '-b', 'other');
    project.write({ a: 'two\n' }).commit('Two').git('checkout', '--quiet', 'main');
    project.write({ a: 'three\n' }).commit('Three');
    expect(() => project.git('merge', 'other')).toThrow();
    expect(await attempt(project.root)).toMatchObject({ code: 'CONFLICT', message: /middle of a merge/ });
    expect(await failureOf(world.box().project.diff())).toMatchObject({ code: 'NOT_FOUND', message: /has no project/ });
    expect(world.containers()).toEqual([]);

    project.git('merge', '--abort');
    truncateSync(project.write({ huge: '' }).at('huge'), 5 * 2 ** 30);
    expect(await attempt(project.root)).toMatchObject({
      code: 'LIMIT_REACHED',
      message: /too large, with over 4 GiB.*"huge" has 5 GiB/,
    });
    rmSync(project.at('huge'));
    expect(await printed(world.box({ project: project.root }), 'cat a')).toBe('three');
  });

  test('deletes and overwrites nothing in a folder that the user has mounted, however and whenever', async () => {
    const project = HostProject.committed({ a: 'one\n', 'data/x': 'x\n', 'extra/x': 'x\n' });
    const [world, extra] = [new World(mainEngine), new HostProject({ kept: 'x\n' })];
    const boxWith = (volume, mounts) =>
      world.box({ project: project.root, mounts }, { backend: world.backend({ extraArgs: ['-v', volume] }) });
    for (const target of ['/workspace', '/workspace/.git', '/workspace/.git/hooks', '/root', '/root/.sandkeeper']) {
      const volume = `${extra.root}:${target}`;
      expect(() => world.box({ project: project.root, mounts: [volume] })).toThrow(`needs ${target} for itself`);
      expect(() => boxWith(volume)).toThrow(`needs ${target} for itself`);
    }

    const first = boxWith(`${extra.root}:/workspace/extra`);
    await printed(first, 'echo two >>a');
    await first.stop();
    const box = boxWith(`${extra.root}:/workspace/extra`, [`${project.at('data')}:/workspace/data`]);
    expect(await box.project.sync()).toEqual({ files: [] });
    expect(summary(await box.project.diff())).toEqual(['modified a']);
    expect([project.git('status', '--short'), extra.tree()]).toEqual(['', { kept: '100644 x\n' }]);
  });

  test("leaves out what is mounted below it, and works as that folder's owner, past the disk limit too", async () => {
    const [project, cache] = [
      HostProject.committed({ a: 'one\n', 'cache/own': 'x\n' }),
      new HostProject({ kept: 'x\n' }),
    ];
    execFileSync('chown', ['-R', '1500:1500', cache.root]);
    const { box } = boxOn(project, { image: images.bash, mounts: [`${cache.root}:/workspace/cache`], diskMb: 20 });
    expect(await printed(box, 'echo two >>a; touch cache/new; ls cache | xargs; id -u')).toBe('kept new\n1500');
    await box.exec('head -c 30000000 /dev/zero >~/large');
    await expect
      .poll(() => box.writeFile('~/more', Buffer.alloc(2 ** 21)).catch(({ reason }) => reason))
      .toBe('no-space');
    expect(summary(await box.project.diff())).toEqual(['modified a']);
  });

  test('is private on the local backend too', async () => {
    const [world, project] = [new World(mainEngine), HostProject.committed({ a: 'one\n' })];
    const box = world.box({ image: undefined, project: project.root, lifetime: 'session' }, { backend: local() });
    await printed(box, 'echo two >>a; git commit -qam Work');
    expect(summary(await box.project.apply({ branch: 'work' }))).toEqual(['modified a']);
    expect([project.read('a'), project.git('log', '-1', '--format=%s', 'work')]).toEqual(['one\n', 'Work']);
  });

  test("belongs to the sandbox's user, on a rootless engine too", async () => {
    const engine = engineNamed('podman-rootless');
    const [world, project] = [new World(engine), HostProject.committed({ a: 'one\n' })];
    execFileSync('chown', ['-R', `${engine.user.uid}`, project.root]);
    const body = `const box = supervisor.sandbox('key', { project: '${project.root}', user: '1234:1234' });
      await box.exec('echo two >>a; mkdir d; echo new >d/b');
      return box.project.apply();`;
    expect(summary(await world.inHost(body))).toEqual(['modified a', 'added d/b']);
    expect(project.read('a')).toBe('one\ntwo\n');
  });
});

describe('diff and apply', () => {
  test('bring home edits, renames, binary files, modes and links, committed or not, beside the work of the host', async () => {
    const files = {
      both: LINES,
      old: `old\n${LINES}`,
      moved: `moved\n${LINES}${LINES}`,
      gone: 'gone\n',
      tool: 'x\n',
      'was/folder': 'y\n',
      file: 'z\n',
    };
    const project = HostProject.committed({ ...files, '.gitignore': 'node_modules/\n', image: '\0\x01' });
    project.write({ untracked: 'mine\n' });
    chmodSync(project.at('both'), 0o600);
    const { box } = boxOn(project);
    await printed(
      box,
      `sed -i 's/line 1$/first/' both moved; git mv old new; git rm -q gone; git commit -qam Work
      printf '\\0\\2\\377' >image; chmod +x tool; ln -s ../both was/link; echo more >>untracked; echo x >"$(printf ':(q)"\\t*')"
      rm was/folder file; mkdir file; echo inside >file/inner
      mkdir -p node_modules/x app/build; touch node_modules/x/y app/build/out; echo build >app/.gitignore`,
    );
    const diff = await box.project.diff();
    expect(summary(diff)).toEqual([
      ...[
        'added :(q)"\t*',
        'added app/.gitignore',
        'modified both',
        'deleted file',
        'added file/inner',
        'deleted gone',
      ],
      ...[
        'modified image',
        'modified moved',
        'renamed old new',
        'modified tool',
        'modified untracked',
        'deleted was/folder',
        'added was/link',
      ],
    ]);
    const patched = new HostProject();
    execFileSync('cp', ['-a', `${project.root}/.`, patched.root]);
    execFileSync('git', ['apply'], { cwd: patched.root, input: diff.patch });
    expect([patched.read('image'), patched.read('new')]).toEqual(['\0\x02\xff', files.old]);

    project.write({ both: `${LINES}last\n`, old: `${files.old}last\n` });
    renameSync(project.at('moved'), project.at('elsewhere'));
    const index = project.read('.git/index');
    expect(summary(await box.project.apply())).toContain('modified elsewhere');
    const plain = (text) => `100644 ${text}`;
    expect(project.tree()).toEqual({
      ...{
        '.gitignore': plain('node_modules/\n'),
        ':(q)"\t*': plain('x\n'),
        app: 'folder',
        'app/.gitignore': plain('build\n'),
      },
      both: `100600 ${LINES.replace('line 1\n', 'first\n')}last\n`,
      elsewhere: plain(files.moved.replaceAll('line 1\n', 'first\n')),
      ...{
        file: 'folder',
        'file/inner': plain('inside\n'),
        image: plain('\0\x02\xff'),
        new: plain(`${files.old}last\n`),
      },
      ...{ tool: '100755 x\n', untracked: plain('mine\nmore\n'), was: 'folder', 'was/link': '-> ../both' },
    });
    expect(project.read('.git/index')).toBe(index);

    expect(await box.project.apply()).toEqual({ files: [] });
    await printed(box, 'sed -i s/first/again/ both');
    expect(summary(await box.project.apply())).toEqual(['modified both']);
    expect(project.read('both')).toMatch(/^again\n.*last\n$/s);
  });

  test('a conflict names every file, and changes nothing', async () => {
    const project = HostProject.committed({ lines: LINES, fine: 'a\n', binary: '\0a', removed: 'a\n' });
    const { box } = boxOn(project, { image: images.bash });
    await printed(
      box,
      "sed -i 's/line 5/theirs/' lines; echo b >>fine; echo b >>binary; echo b >>removed; echo b >added; mkdir p; echo b >p/q",
    );
    project.write({ lines: LINES.replace('line 5', 'ours'), binary: '\0c', added: 'c\n', p: 'a file\n' });
    rmSync(project.at('removed'));
    const [before, diff] = [project.tree({ withGit: true }), await box.project.diff()];
    expect(await failureOf(box.project.apply())).toMatchObject({
      code: 'CONFLICT',
      files: ['added', 'binary', 'lines', 'p/q', 'removed'],
      message: /added, binary, lines, p\/q, removed/,
    });
    expect(await failureOf(box.project.sync())).toMatchObject({
      code: 'CONFLICT',
      files: ['added', 'binary', 'lines', 'p', 'removed'],
    });
    expect([project.tree({ withGit: true }), await box.project.diff()]).toEqual([before, diff]);
  });

  test('under autocrlf, line ends are no change, and the files of the host keep theirs', async () => {
    const crlf = (text) => text.replaceAll('\n', '\r\n');
    const project = HostProject.committed({ a: LINES, b: LINES, raw: 'x\r\n', '.gitattributes': 'raw -text\n' });
    project.git('config', 'core.autocrlf', 'true');
    for (const name of ['a', 'b']) rmSync(project.at(name));
    project.git('checkout', '.');
    const { box } = boxOn(project);
    expect(
      await printed(box, "git status --short; sed -i 's/\\r//' a b raw; sed -i 's/line 2/two/' a; echo new >c"),
    ).toBe('');
    const diff = await box.project.diff();
    expect(summary(diff)).toEqual(['modified a', 'added c', 'modified raw']);
    expect(diff.patch.match(/^[+-](?![+-]).*/gm)).toEqual(['-line 2', '+two', '+new', '-x', '+x']);

    project.write({ a: crlf(`${LINES}last\n`) });
    await box.project.apply();
    expect(['a', 'b', 'c', 'raw'].map((name) => project.read(name))).toEqual([
      ...[`${LINES.replace('line 2', 'two')}last\n`, LINES, 'new\n'].map(crlf),
      'x\n',
    ]);
    await printed(box, "printf 'dos\\r\\n' >d");
    await box.project.apply({ branch: 'work' });
    expect(project.git('cat-file', '-s', 'work:d')).toBe('4');
  });

  test('work on a worktree that has a submodule', async () => {
    const library = HostProject.committed({ '.gitignore': 'key\n', code: 'one\n' });
    const main = HostProject.committed({ a: 'one\n' });
    main.git('submodule', '--quiet', 'add', library.root, 'vendor/library');
    const project = new HostProject({}, join(scratchFolder(), 'tree'));
    main.commit('Add the library').git('worktree', 'add', '--quiet', '-b', 'side', project.root);
    project.git('submodule', '--quiet', 'update', '--init');
    project.write({ 'vendor/library/key': 'SECRET' });

    const { box } = boxOn(project);
    expect(
      await printed(box, 'git status --short --branch; git -C vendor/library log --format=%s; ls vendor/library'),
    ).toBe('## side\nBegin\ncode');
    await printed(box, 'echo two | tee -a a vendor/library/code vendor/library/key');
    const report = await box.project.apply({ branch: 'work' });
    expect(report).toMatchObject({
      files: [{ path: 'a' }],
      leftOut: [{ path: 'vendor/library/code', reason: /submodule/ }],
    });
    expect(summary(await box.project.apply())).toEqual(['modified a', 'modified vendor/library/code']);
    expect([project.read('vendor/library/code'), project.read('vendor/library/key'), main.read('a')]).toEqual([
      'one\ntwo\n',
      'SECRET',
      'one\n',
    ]);
    await printed(box, 'rm -r vendor');
    expect(await box.project.diff()).toMatchObject({
      files: [{ path: 'vendor/library/code' }],
      leftOut: [{ path: 'vendor/library/.gitignore', reason: /your vendor\/library\/key/ }],
    });
  });

  test.each([
    ['a folder with no git', () => new HostProject({ '.gitignore': '.env\n', a: 'one\n' })],
    [
      'a part of a repository',
      () => new HostProject({}, HostProject.committed({ '.gitignore': '.env\n', 'app/a': 'one\n' }).at('app')),
    ],
  ])('work on %s, in an image with only a shell', async (_, make) => {
    const project = make().write({ '.env': 'SECRET' });
    const { box } = boxOn(project, { image: images.shellOnly });
    expect(await printed(box, 'test -e .env || test -e .git || echo clean; echo two >>a; echo mine >.env')).toBe(
      'clean',
    );
    expect(summary(await box.project.apply())).toEqual(['modified a']);
    expect([project.read('a'), project.read('.env'), existsSync(project.at('.git'))]).toEqual([
      'one\ntwo\n',
      'SECRET',
      false,
    ]);
    expect(await failureOf(box.project.apply({ branch: 'b' }))).toMatchObject({
      code: 'INVALID_OPTION',
      message: /has no branches/,
    });
  });

  test('hooks, git settings, ignored files and links that lead out have no effect on the host', async () => {
    const outside = new HostProject({ file: 'outside\n' });
    const project = HostProject.committed({ '.gitignore': '.env\nprivate/\n', a: 'one\n', 'conf/key': 'public\n' });
    project.write({ '.env': 'SECRET', 'private/key': 'SECRET' });
    symlinkSync(outside.root, project.at('shared'));
    const { box } = boxOn(project);
    const mark = `touch ${outside.at('ran')}; false`;
    await printed(
      box,
      `: >.gitignore; echo mine >.env; mkdir private .GIT .git/hooks; echo mine | tee private/key .GIT/config
      git init -q --bare --template= bare; touch bare/{objects,refs}/x; git -C bare config core.fsmonitor '${mark}'; git add bare
      ln -s ${outside.root} absolute; ln -s ../.. conf/up; ln -s .git/config own; echo '* filter=x diff=x' >.gitattributes
      git add -f .gitignore .gitattributes .env private absolute own; git commit -qm Work
      echo '${mark}' | tee .git/hooks/{post-checkout,reference-transaction}; chmod +x .git/hooks/*
      for name in core.fsmonitor filter.x.clean filter.x.smudge diff.x.command; do git config $name '${mark}'; done`,
    );
    const config = project.read('.git/config');
    const { leftOut } = await box.project.apply({ branch: 'work' });
    expect(leftOut.map(({ path }) => path)).toEqual([
      '.GIT',
      '.env',
      'absolute',
      'bare/HEAD',
      'conf/up',
      'own',
      'private',
      'private/key',
    ]);
    expect(project.git('ls-tree', '-r', '--name-only', 'work').split('\n')).toEqual([
      '.gitattributes',
      '.gitignore',
      'a',
      ...['bare/config', 'bare/objects/x', 'bare/refs/x'],
      'conf/key',
    ]);

    // The copy has the link, and the host still has it when the sandbox has made a folder of it.
    await printed(
      box,
      'rm -r shared conf bare/{config,objects,refs}; mkdir shared; echo mine >shared/file; ln -s private conf',
    );
    expect(summary(await box.project.apply())).toEqual([
      'added .gitattributes',
      'added conf',
      'deleted conf/key',
      'deleted shared',
      'added shared/file',
    ]);
    await printed(box, 'rm conf');
    await box.project.sync();
    expect(await printed(box, 'grep -rl SECRET /workspace /root; true')).toBe('');
    expect([project.read('.env'), project.read('private/key'), project.read('.git/config')]).toEqual([
      'SECRET',
      'SECRET',
      config,
    ]);
    expect([existsSync(project.at('.git/hooks/post-checkout')), outside.tree()]).toEqual([
      false,
      { file: '100644 outside\n' },
    ]);
  });

  test.each([
    ['a repository', (files) => HostProject.committed(files)],
    ['a folder with no git', (files) => new HostProject(files)],
    ['a part of a repository', (files) => new HostProject(files, HostProject.committed({ 'part/a': '' }).at('part'))],
  ])('in %s, no change to a .gitignore uncovers a file of the host', async (_, make) => {
    const project = make({
      ...{ 'app/.gitignore': '.env\n', 'app/.env': 'SECRET', 'app/main': LINES },
      ...{ 'var/.gitignore': 'logs/\nunused\n', 'var/logs/today': 'SECRET' },
      ...{ 'both/.gitignore': LINES, 'keys/.gitignore': '*.pem\n', 'keys/deep/a.pem': 'SECRET' },
    });
    const { box } = boxOn(project, { image: images.bash });
    await printed(
      box,
      "mv app web; echo 'logs/*' >var/.gitignore; sed -i 1d both/.gitignore; mkdir keys/deep; echo '!*.pem' >keys/deep/.gitignore",
    );
    project.write({ 'both/.gitignore': `${LINES}late\n`, 'both/late': 'SECRET' });
    const [diff, applied] = [await box.project.diff(), await box.project.apply()];
    expect(summary(diff)).toEqual([
      'modified both/.gitignore',
      'modified var/.gitignore',
      'added web/.gitignore',
      'renamed app/main web/main',
    ]);
    expect(diff.leftOut).toEqual([
      { path: 'app/.gitignore', reason: 'git would stop ignoring your app/.env' },
      { path: 'keys/deep/.gitignore', reason: 'git would stop ignoring your keys/deep/a.pem' },
    ]);
    expect(applied).toEqual({ files: diff.files, leftOut: diff.leftOut });
    await box.project.sync();
    expect(await printed(box, 'grep -rl SECRET /workspace /root; true')).toBe('');
  });

  test("the host's edits do not follow one empty file to another", async () => {
    const project = HostProject.committed({ 'old/__init__.py': '' });
    const { box } = boxOn(project, { image: images.bash });
    await printed(box, 'rm -r old; touch .keep');
    project.write({ 'old/__init__.py': 'mine\n' });
    expect(await failureOf(box.project.apply())).toMatchObject({ code: 'CONFLICT', files: ['old/__init__.py'] });
  });

  test('after a host is killed in the middle of an apply, another apply finishes the job', async () => {
    const names = ['a', 'b', 'c', 'd'];
    const project = HostProject.committed(Object.fromEntries(names.map((name) => [name, `${name}\n${LINES}`])));
    const { world, box } = boxOn(project, { image: images.bash });
    await printed(box, "sed -i 's/line 1$/first/' a b c; mkdir new; mv d new/d");
    project.write({ a: `a\n${LINES}last\n` });
    const body = `const { default: promises } = await import('node:fs/promises');
      const { rename } = promises;
      promises.rename = async (from, to) => {
        await rename(from, to);
        if (String(from) === '${project.at('b')}') process.kill(process.pid, 'SIGKILL');
      };
      (await import('node:module')).syncBuiltinESMExports();
      await supervisor.sandbox('key').project.apply();`;
    expect(await world.host(body).ended).toMatchObject({ signal: 'SIGKILL' });
    expect([project.read('a').includes('first'), existsSync(project.at('b'))]).toEqual([true, false]);
    expect(await failureOf(box.project.sync())).toMatchObject({ code: 'CONFLICT', message: /sandkeeper apply/ });

    expect(summary(await box.project.apply())).toEqual(['modified a', 'modified b', 'modified c', 'renamed d new/d']);
    const edited = LINES.replace('line 1\n', 'first\n');
    expect(project.tree()).toEqual({
      ...{ a: `100644 a\n${edited}last\n`, b: `100644 b\n${edited}`, c: `100644 c\n${edited}` },
      ...{ new: 'folder', 'new/d': `100644 d\n${LINES}` },
    });
  });
});

test("a branch gets the sandbox's commits and then its uncommitted work, and the working tree is untouched", async () => {
  const project = HostProject.committed({ a: 'one\n', b: 'one\n' }).write({ b: 'dirty\n', note: 'mine\n' });
  const { box } = boxOn(project);
  const own = await printed(
    box,
    "echo two >>a; git commit -qm 'Mend a' --author='Bot <bot@example.test>' a; echo new >c; git rev-parse HEAD",
  );
  const [before, status] = [project.tree(), project.git('status', '--short', '--branch')];
  const log = () => project.git('log', '--format=%an: %s', 'agent/fix').split('\n');

  const report = await box.project.apply({ branch: 'agent/fix' });
  expect([summary(report), report.commit]).toEqual([['modified a', 'added c'], project.git('rev-parse', 'agent/fix')]);
  expect(log()).toEqual(["Ada User: Add the sandbox's uncommitted work", 'Bot: Mend a', 'Ada User: Begin']);
  expect([
    project.git('rev-parse', 'agent/fix~'),
    project.tree(),
    project.git('status', '--short', '--branch'),
  ]).toEqual([own, before, status]);

  await box.project.apply();
  expect(summary(await box.project.apply({ branch: 'later' }))).toEqual(['modified a', 'added c']);
  await printed(box, "git add c; git commit -qm 'Add c'");
  await box.project.apply({ branch: 'agent/fix' });
  expect(log()).toEqual(['Ada User: Add c', 'Bot: Mend a', 'Ada User: Begin']);

  project.commit('Own work').git('branch', 'taken');
  const refusal = (branch) => failureOf(box.project.apply({ branch }));
  expect(await refusal('taken')).toMatchObject({ code: 'CONFLICT', message: /has commits that the sandbox lacks/ });
  expect(await refusal('main')).toMatchObject({ code: 'INVALID_OPTION', message: /is checked out/ });
  expect(await refusal('a..b')).toMatchObject({ code: 'INVALID_OPTION', message: /not a name/ });
  expect(project.git('fsck', '--no-dangling')).toBe('');
});

test("a branch goes through the user's filters, has work whose apply was undone, and keeps what the user has amended", async () => {
  const project = HostProject.committed({ '.gitattributes': '*.key filter=lock\n' });
  project.git('config', 'filter.lock.clean', 'sed s/^/locked:/');
  project.git('config', 'filter.lock.smudge', 'sed s/^locked://');
  project.write({ 'a.key': 'one\n', 'b.key': 'moved\n' }).commit('Keys');
  const { box } = boxOn(project);
  await printed(box, 'git mv b.key c.key; git commit -qm Move; echo two >>a.key; git commit -qam Work; echo new >d');
  await box.project.apply();
  project.git('stash', '--include-untracked');
  await box.project.apply({ branch: 'work' });
  expect(
    ['work~2:c.key', 'work:c.key', 'work~:a.key', 'work:d'].map((name) => project.git('cat-file', 'blob', name)),
  ).toEqual(['locked:moved', 'locked:moved', 'locked:one\nlocked:two', 'new']);

  project.git('checkout', '--quiet', 'work');
  project.write({ d: 'amended\n' }).git('commit', '--quiet', '--all', '--amend', '--no-edit');
  project.git('checkout', '--quiet', 'main');
  expect(await failureOf(box.project.apply({ branch: 'work' }))).toMatchObject({ code: 'CONFLICT' });
  expect(project.git('show', 'work:d')).toBe('amended');
});

test("sync merges the host's commits and uncommitted work, and the diff stays the sandbox's own", async () => {
  const project = HostProject.committed({ '.gitignore': '.env\n', both: LINES, old: `old\n${LINES}`, gone: 'x\n' });
  const { box } = boxOn(project);
  await printed(box, "sed -i 's/line 1$/first/' both old");
  project.git('mv', 'old', 'new');
  project.git('rm', '--quiet', 'gone');
  project
    .write({ both: `${LINES}last\n` })
    .commit('Newer')
    .write({ 'a/b': 'uncommitted\n', '.env': 'SECRET' });

  expect(summary(await box.project.sync())).toEqual(['added a/b', 'modified both', 'deleted gone', 'renamed old new']);
  expect(await printed(box, 'git log -1 --format=%s; git status --short --ignored; sed -n "1p;\\$p" both')).toBe(
    'Newer\n M both\n M new\n?? a/\nfirst\nlast',
  );
  const diff = await box.project.diff();
  expect(diff.patch.match(/^[+-](?![+-]).*/gm)).toEqual(['-line 1', '+first', '-line 1', '+first']);
  expect(await box.project.sync()).toEqual({ files: [] });

  await printed(box, 'git commit -qam Mine');
  project.commit('Newest');
  await box.project.sync();
  expect(await printed(box, 'git log -1 --format=%s; git log -1 --format=%s host')).toBe('Mine\nNewest');
});
