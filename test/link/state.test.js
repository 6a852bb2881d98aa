import { expect, test } from 'vitest';
import { onEveryShell, outputOf } from '../support/shells.js';
import { World } from '../support/world.js';

onEveryShell((shared) => {
  test('the directory and variables carry over, exactly', async () => {
    const { box } = shared;
    const value = `a 'b' "c" $d \\e \`f\` \t é 张\nexport FAKE='1'\n\n`;
    const first = await box.exec('mkdir -p "odd \'dir\'"; cd odd*; export EXACT="$IN" GONE=1; PLAIN=1', {
      env: { IN: value },
    });
    expect(first.cwd).toBe("/workspace/odd 'dir'");
    await box.exec(`export RAW="$(printf '\\377\\001\\201')"; unset GONE; exit 4`);
    expect(await box.exec('printf %s "$EXACT|${GONE-unset}|${PLAIN-unset}|${FAKE-unset}"')).toMatchObject({
      stdout: `${value}|unset|1|unset`,
      cwd: first.cwd,
    });
    expect(await outputOf(box, 'printf %s "$RAW" | od -An -tx1; cd - >/dev/null; pwd')).toBe(' ff 01 81\n/workspace\n');
  });

  test('a variable that is not exported carries over exactly, and stays out of the environment', async () => {
    const { box } = shared;
    const value = `it's "$a" \\ \`b\` 张\n_sk_line='x'\nalias a='b'\nFORGED='1'\n`;
    const shell = 'plain';
    await box.exec('held=$IN dropped=1 raised=2; export lowered=3', { shell, env: { IN: value } });
    await box.exec('unset dropped lowered; lowered=4; export raised', { shell });
    const look =
      'printf %s "$held|${dropped-unset}|$lowered|${FORGED-unset}|"; env | grep -E "^(held|raised|lowered)="';
    expect(await outputOf(box, look, { shell })).toBe(`${value}|unset|4|unset|raised=2\n`);
  });

  if (shared.isBash) {
    test('arrays, attributes and aliases carry over in bash, and so does their removal', async () => {
      const run = (command) => outputOf(shared.box, command, { shell: 'kinds' });
      const names = 'list map count upper link fixed lowered';
      const declared = await run(`list=(a 'b c' $'d\\ne' [7]='$(f)'); declare -A map=(['k ]"']=v) empty
        declare -i count=1; declare -u upper=a; declare -n link=count; readonly fixed=1; export lowered=1
        alias say='echo said' gone=true; shout() { echo loud; }; export -f shout; declare -p ${names}`);
      expect(await run(`declare -p ${names}`)).toBe(declared);
      await run(
        'count+=2; upper=b; empty[key]=1; unset -n link; link=own; export -n lowered; unalias gone; unset list',
      );
      const look = `say $count $upper \${!empty[@]} $link $lowered \${#list[@]}; alias; bash -c 'shout; echo "[$lowered]"'`;
      expect(await run(look)).toBe("said 3 B key own 1 0\nalias say='echo said'\nloud\n[]\n");
      expect(await outputOf(shared.box, 'echo $fixed', { shell: 'kinds', env: { fixed: 'own' } })).toBe('own\n');
      expect(await run('unset fixed; echo $fixed')).toBe('1\n');
    });
  }

  test("the shell's options and its own variables do not carry over", async () => {
    const { box } = shared;
    const shell = 'options';
    await box.exec('kept=1 IFS=x TMOUT=1 POSIXLY_CORRECT=1 OPTIND=3 SECONDS=5000; : $RANDOM; set -aeu', { shell });
    const look = 'false; words="a b"; set -- $words; echo $kept $# $OPTIND $TMOUT $POSIXLY_CORRECT $((SECONDS > 999))';
    expect(await outputOf(box, `${look}; env | grep ^words`, { shell })).toBe('1 2 1 0\n');
  });

  test('a command that changes nothing stores nothing, and a change stores only what it changed', async () => {
    const { box } = shared;
    await box.exec('for n in 1 2 3 4 5 6; do eval "many$n=$n"; done');
    const files = async () =>
      (await outputOf(box, 'stat -c "%n %i %y" /var/lib/sandkeeper/shells/default/*')).split('\n');
    const before = await files();
    await box.exec('ls / >/dev/null; false | true; : $RANDOM $LINENO $SECONDS', { env: { PAGER: 'own' } });
    expect(await files()).toEqual(before);
    await box.exec('many1=changed');
    expect((await files()).filter((line) => !before.includes(line))).toHaveLength(1);
    expect(await outputOf(box, 'echo $many1 $many6')).toBe('changed 6\n');
  });

  test('a copy of a forwarded value is in no file, whatever holds it', async () => {
    const { isBash, sandbox } = shared;
    const world = new World(shared.engine);
    const boxWith = (TOKEN) => world.box({ ...sandbox, forwardEnv: ['TOKEN'] }, { hostEnv: { TOKEN } });
    const box = boxWith('first-secret');
    await box.exec(`copy="<$TOKEN>"; ${isBash ? 'list=("$TOKEN"); alias show="echo $TOKEN"' : ''}`);
    const search = 'find /var/lib/sandkeeper /dev/.sandkeeper -type f -exec grep -l "$TOKEN" {} +; echo $copy';
    expect(await outputOf(box, search)).toBe('<first-secret>\n');
    expect(await outputOf(boxWith('second-secret'), 'echo $copy; show')).toBe(
      `<second-secret>\n${isBash ? 'second-secret\n' : ''}`,
    );
    expect(world.eventsOf('warning').filter(({ reason }) => reason.includes(': list.'))).toHaveLength(isBash ? 1 : 0);
  });

  test('state in the files of 0.1.0 loads, even if it was written after ours', async () => {
    const { box } = shared;
    await box.exec('ours=1');
    await box.exec(`sleep 1; echo "export OLD='kept'" >/var/lib/sandkeeper/shells/default/v.0123456789abcdef`);
    expect(await outputOf(box, 'echo $ours $OLD; ours=2')).toBe('1 kept\n');
    expect(await outputOf(box, 'echo $ours $OLD')).toBe('2 kept\n');
  });

  test('a huge plain variable costs no other change, and leaves no older value in its place', async () => {
    const { box } = shared;
    await box.exec('huge=old', { shell: 'huge' });
    await box.exec('huge=$(seq 700000); small=1; cd /tmp', { shell: 'huge' });
    expect(await outputOf(box, 'echo ${huge-unset} $small $PWD', { shell: 'huge' })).toBe('unset 1 /tmp\n');
  });

  test('functions carry over where the shell can list them', async () => {
    const { box, isBash } = shared;
    await box.exec('greet() { cat <<END\n}\nhello $1\nEND\n}; other() { echo other; }');
    await box.exec('unset -f other');
    expect(await box.exec('greet you && other')).toMatchObject({
      stdout: isBash ? '}\nhello you\n' : '',
      exitCode: 127,
    });
  });

  test('parallel exports all survive, and PATH stays whole', async () => {
    const { box } = shared;
    const numbers = [1, 2, 3, 4, 5, 6, 7, 8];
    const before = (await outputOf(box, 'echo "$PATH"')).trim();
    const barrier = 'until [ "$(ls /tmp/barrier | wc -l)" = 8 ]; do sleep 0.05; done';
    await box.exec('mkdir /tmp/barrier');
    await Promise.all(
      numbers.map((n) =>
        box.exec(`touch /tmp/barrier/${n}; ${barrier}; export P${n}=${n} PATH=$PATH:/p${n}; p${n}=${n}`),
      ),
    );
    expect(await outputOf(box, 'echo $P1$P2$P3$P4$P5$P6$P7$P8')).toBe('12345678\n');
    expect(await outputOf(box, 'echo $p1$p2$p3$p4$p5$p6$p7$p8')).toBe('12345678\n');
    expect(await outputOf(box, 'printf %s "$PATH"')).toMatch(new RegExp(`^${before}:/p[1-8]$`));
  });

  test("a call's own cwd and env are for that call", async () => {
    const { box } = shared;
    await box.exec('export SHADOWED=kept');
    const own = { cwd: '/tmp', env: { SHADOWED: 'brief', ONCE: 1 } };
    expect(await box.exec('echo $SHADOWED $ONCE; pwd; cd /; export ALSO=yes', own)).toMatchObject({
      stdout: 'brief 1\n/tmp\n',
      cwd: '/',
    });
    expect(await outputOf(box, 'echo $SHADOWED ${ONCE-unset} $ALSO; pwd')).toBe('kept unset yes\n/workspace\n');
    expect(await outputOf(box, 'pwd', { cwd: '~' })).toBe('/root\n');
  });

  test('a cwd that does not exist fails the command without running it', async () => {
    const result = await shared.box.exec('echo ran', { cwd: '/nowhere' });
    expect(result).toMatchObject({ outcome: 'exited', stdout: '', stderr: expect.stringContaining('/nowhere') });
    expect(result.exitCode).toBeGreaterThan(0);
  });

  test('named shells are apart, and shell: false keeps nothing', async () => {
    const { box } = shared;
    await box.exec('export WHO=default');
    await box.exec('export WHO=sub; cd /tmp', { shell: '../sub agent' });
    await box.exec('export WHO=none; cd /', { shell: false });
    const look = (shell) => outputOf(box, 'echo ${WHO-unset} $PWD', { shell });
    expect(await Promise.all(['default', '../sub agent', false].map(look))).toEqual([
      'default /workspace\n',
      'sub /tmp\n',
      'unset /workspace\n',
    ]);
  });

  test('state carries across turns and to another process', async () => {
    const { box, world, sandbox } = shared;
    await box.exec('cd /tmp; export FROM=here');
    await box.endTurn();
    const host = world.host(
      `say((await supervisor.sandbox('key').exec('echo $FROM $PWD; export FROM=there')).stdout)`,
      { sandbox },
    );
    await host.ended;
    expect(host.said).toEqual(['here /tmp\n']);
    expect(await outputOf(box, 'echo $FROM')).toBe('there\n');
  });

  test('a variable too large to start programs with is not carried, and a warning says so', async () => {
    const { box, world } = shared;
    await box.exec(`export SMALL=1 HUGE="$(head -c 200000 /dev/zero | tr '\\0' x)"`);
    expect(await outputOf(box, '/bin/echo $SMALL ${#HUGE}')).toBe('1 0\n');
    expect(world.eventsOf('warning').at(-1).reason).toContain('HUGE');
  });

  test('the login profile is read once, for every shell and process', async () => {
    const world = new World(shared.engine);
    const box = world.box(shared.sandbox);
    await box.writeFile('~/.profile', 'echo noise; echo read >>~/count; export FROM_PROFILE=yes; read ignored');
    await box.stop();
    const boxes = [box, box, world.box(shared.sandbox)];
    const outputs = await Promise.all(
      boxes.map((each, n) => outputOf(each, 'echo $FROM_PROFILE', { shell: n > 0 && `s${n}` })),
    );
    expect(outputs).toEqual(['yes\n', 'yes\n', 'yes\n']);
    expect(await outputOf(box, 'cat ~/count')).toBe('read\n');
  });

  test('a directory that was deleted and made again is not jumped back into', async () => {
    const { box } = shared;
    await box.exec('mkdir project; cd project');
    await box.exec('rmdir "$PWD"');
    expect((await box.exec('mkdir project')).cwd).toBe('/workspace');
    expect(await outputOf(box, 'pwd')).toBe('/workspace\n');
  });
});
