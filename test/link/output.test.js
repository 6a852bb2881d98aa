import { createHash, randomBytes } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { PassThrough, Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { onEveryShell, outputOf } from '../support/shells.js';
import { failureOf, running } from '../support/world.js';

const sha = (data) => `${createHash('sha256').update(data).digest('hex')}  -\n`;

onEveryShell((shared) => {
  test('output is streamed while the command runs, in whole characters', async () => {
    const { box } = shared;
    const seen = { out: [], err: [] };
    const result = await box.exec(
      `printf 'a\\345\\274'; until [ -e /tmp/seen ]; do sleep 0.02; done; printf '\\240\\r\\n\\000\\036'; printf err >&2`,
      {
        onStdout(text) {
          if (seen.out.push(text) === 1) box.writeFile('/tmp/seen', '');
          throw new Error('a listener that throws harms nothing');
        },
        onStderr: (text) => seen.err.push(text),
      },
    );
    expect(result).toMatchObject({ stdout: 'a张\r\n\0\x1e', stderr: 'err', truncated: false });
    expect([seen.out[0], seen.out.join(''), seen.err.join('')]).toEqual(['a', result.stdout, 'err']);
  });

  test('long output keeps its head and its tail, and the callbacks get all of it', async () => {
    let streamed = 0;
    const flood = 'echo head; head -c 30000000 /dev/zero; echo tail; echo small >&2';
    const { stdout, stderr, truncated } = await shared.box.exec(flood, {
      onStdout: (text) => (streamed += text.length),
    });
    expect([stdout.length, stdout.slice(0, 5), stdout.slice(-5)]).toEqual([1024 * 1024, 'head\n', 'tail\n']);
    expect([stderr, truncated, streamed]).toEqual(['small\n', true, 30_000_010]);
    expect(await shared.box.exec('printf 0123456789', { maxOutputBytes: 4 })).toMatchObject({
      stdout: '0189',
      truncated: true,
    });
  });

  test('stdin may be text, bytes or a stream, and need not be read', async () => {
    const { box } = shared;
    const detachKeys = Buffer.from([0x10, 0x11]);
    for (const stdin of [
      '',
      'é\n',
      randomBytes(100_000),
      Buffer.concat([detachKeys, randomBytes(5_000_000), detachKeys]),
    ]) {
      expect(await outputOf(box, 'sha256sum', { stdin })).toBe(sha(stdin));
      expect(await outputOf(box, 'echo unread', { stdin })).toBe('unread\n');
    }
    expect(await outputOf(box, 'cat', { stdin: Readable.from(['one ', 'two']) })).toBe('one two');
  });

  test('a stdin stream that breaks interrupts the command, and is not taken for the end', async () => {
    const stdin = new PassThrough();
    const { result } = await running(shared.box, 'cat; echo complete', { stdin });
    stdin.destroy(new Error('broken'));
    expect(await result).toMatchObject({ outcome: 'interrupted', stdout: 'begun\n' });
    expect((await shared.box.exec('cat', { stdin: createReadStream('/no/such/file') })).outcome).toBe('interrupted');
  });

  test('a large command runs, and one past the limit is refused', async () => {
    const text = `${randomBytes(600_000).toString('base64')} é'\n`;
    expect(await outputOf(shared.box, `sha256sum <<'END'\n${text}END`)).toBe(sha(text));
    expect(await failureOf(shared.box.exec(':'.repeat(5 * 2 ** 20)))).toMatchObject({ code: 'INVALID_OPTION' });
  });

  test('a background server returns at once, lives on, can keep writing, and stays out of later results', async () => {
    const { box } = shared;
    const server = 'while head -c 100000 /dev/zero && echo noise >&2; do echo >>/tmp/beats; sleep 0.01; done';
    expect((await box.exec(`cd /tmp && ${server} & echo $! >/tmp/server`)).exitCode).toBe(0);
    const beatsOn =
      'n=$(cat /tmp/beats | wc -l); until [ "$(cat /tmp/beats | wc -l)" -gt $((n + 5)) ]; do sleep 0.02; done';
    expect(await box.exec(`touch /tmp/beats; ${beatsOn}`)).toMatchObject({ exitCode: 0, stdout: '', stderr: '' });
    await box.release();
    expect(await box.exec(`${beatsOn}; kill $(cat /tmp/server)`)).toMatchObject({
      exitCode: 0,
      stdout: '',
      stderr: '',
    });
  });

  test('a background process costs one pid, and can write long after its command', async () => {
    const { box } = shared;
    const census = async () => Number(await outputOf(box, 'set -- /proc/[0-9]*; echo $#'));
    await box.exec('mkfifo /tmp/cue');
    const before = await census();
    const flood = 'head -c 300000 /dev/zero && echo last words >&2 && echo >/tmp/wrote';
    await box.exec(`{ read _ </tmp/cue; ${flood}; } &`);
    for (let n = 0; n < 20; n++) await box.exec('sleep 720 & echo $! >>/tmp/sleepers');
    // One more discards the output of them all.
    await expect.poll(census).toBeLessThanOrEqual(before + 21 + 1);
    const cued = await box.exec(
      'echo >/tmp/cue; until [ -e /tmp/wrote ]; do sleep 0.02; done; kill $(cat /tmp/sleepers)',
    );
    expect(cued).toMatchObject({ exitCode: 0, stdout: '', stderr: '' });
    await expect.poll(census).toBeLessThanOrEqual(before);
  });

  const testInBash = shared.isBash ? test : () => {};

  testInBash('output that is still in a filter when the shell ends is never lost', async () => {
    const cases = [
      ['exec > >(tee /tmp/log) 2>&1; echo one; echo two >&2', 'one\ntwo\n', '', 20],
      ['exec 2> >(tee /tmp/log >&2); echo one >&2; exit 3', '', 'one\n', 5],
      ['/bin/echo one > >(sed s/one/two/ | sed s/two/three/)', 'three\n', '', 5],
      [`bash -c "exec > >""(sort); echo two; echo one"`, 'one\ntwo\n', '', 5],
      ['exec > >(tee /tmp/log); sleep 721 & echo $! >>/tmp/fed; echo one', 'one\n', '', 5],
      ['exec > >(sleep 1.5; cat); echo one', 'one\n', '', 1],
    ];
    for (const [command, stdout, stderr, runs] of cases) {
      for (let n = 0; n < runs; n++) {
        expect(await shared.box.exec(command, { timeoutMs: 20_000 }), command).toMatchObject({ stdout, stderr });
      }
    }
    // A server that was fed by a pipe is no filter, or this would time out.
    const servers = 'echo | sleep 721 & echo $! >>/tmp/fed; sleep 721 > >(cat) & echo $! >>/tmp/fed';
    expect((await shared.box.exec(servers, { timeoutMs: 20_000 })).exitCode).toBe(0);
    expect((await shared.box.exec('kill $(cat /tmp/fed)')).exitCode).toBe(0);
  });

  test('commands run eight at a time, and the rest wait their turn', async () => {
    const { box } = shared;
    await box.exec('mkdir /tmp/inside');
    const command = (n) =>
      `touch /tmp/inside/${n}; until [ -e /tmp/full ]; do set -- /tmp/inside/*; [ $# = 8 ] && touch /tmp/full; sleep 0.05; done
       set -- /tmp/inside/*; echo $# >&2; rm /tmp/inside/${n}; echo ${n}`;
    const results = await Promise.all(Array.from({ length: 20 }, (_, n) => box.exec(command(n))));
    expect(results.map(({ stdout }) => Number(stdout))).toEqual([...results.keys()]);
    expect(Math.max(...results.map(({ stderr }) => Number(stderr)))).toBe(8);
  });

  test('many commands leave no files or processes behind', async () => {
    const { box } = shared;
    const census = 'find /dev/.sandkeeper /var/lib/sandkeeper | wc -l; ls -d /proc/[0-9]* | wc -l';
    const round = async () => {
      for (let n = 0; n < 20; n++) await box.exec(`export N=${n}; cd /tmp; cat; true &`, { stdin: 'x' });
    };
    await round();
    const [files, processes] = (await outputOf(box, census)).split('\n').map(Number);
    await round();
    const grew = async () =>
      (await outputOf(box, census)).split('\n', 2).some((count, n) => Number(count) > [files, processes][n]);
    await expect.poll(grew).toBe(false);
  });

  test("flags that a command sets on its output are not the next one's", async () => {
    // Only GNU's dd can set one; with busybox's this is a plain large write.
    await shared.box.exec('/bin/dd oflag=nonblock count=0');
    const { exitCode, stdout } = await shared.box.exec('head -c 900000 /dev/zero');
    expect([exitCode, stdout.length]).toEqual([0, 900_000]);
  });
});
