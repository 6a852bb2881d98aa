import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { onEveryShell, outputOf } from '../../support/shells.js';
import { failureOf } from '../../support/world.js';

onEveryShell((shared) => {
  test('files are exact, under any name, with parents made', async () => {
    const { box } = shared;
    const everyByte = Buffer.from(Array.from({ length: 256 }, (_, n) => n));
    const cases = { '-n': '', "a/b c/$(x) 'y'\n张": everyByte, '~/large': randomBytes(20_000_000), text: 'é\n\n' };
    for (const [path, data] of Object.entries(cases)) {
      await box.writeFile(path, data);
      expect((await box.readFile(path)).equals(Buffer.from(data))).toBe(true);
    }
    expect(await outputOf(box, 'wc -c </root/large; cat text; cd a; ls -A')).toBe('20000000\né\n\nb c\n');
    expect(String(await box.readFile('../text'))).toBe('é\n\n');
  });

  test('a write replaces a file in one step, through a link, and keeps its mode', async () => {
    const { box } = shared;
    await box.exec('echo old >script; chmod 750 script; ln -s script link');
    const reader = await box.spawn('{ echo open; until [ -e written ]; do sleep 0.02; done; cat; } <script');
    await expect.poll(async () => (await reader.logs()).output).toBe('open\n');
    await box.writeFile('link', 'new\n');
    expect(await outputOf(box, 'touch written; cat script; stat -c %a script; readlink link')).toBe(
      'new\n750\nscript\n',
    );
    await reader.wait();
    expect((await reader.logs()).output).toBe('open\nold\n');
  });

  test('a write to a file with hard links shows under all of its names, be it longer or shorter', async () => {
    const { box } = shared;
    await box.exec('mkdir linked; cd linked; echo old text >one; ln one two');
    for (const text of ['a longer text than before', 'short', '']) {
      await box.writeFile('one', text);
      expect(await outputOf(box, 'cat two; stat -c :%h one; ls -A')).toBe(`${text}:2\none\ntwo\n`);
    }
  });

  test('a write in place that does not fit leaves the old file', async () => {
    const { box } = shared;
    // Room for the draft, and not for the file to grow as well.
    await box.exec(`cd /dev/shm; echo old >one; ln one two
      head -c 300000 /dev/zero >room; cat /dev/zero >ballast; rm room`);
    expect((await failureOf(box.writeFile('one', randomBytes(200_000)))).message).toContain('no space left');
    expect(await outputOf(box, 'rm ballast; ls -A; cat two; rm one two')).toBe('one\ntwo\nold\n');
  });

  test('each failure of a file call has advice of its own, and only a full disk speaks of space', async () => {
    const { box, isUser } = shared;
    await box.exec('touch plain; ln -s loop loop; mkdir -m 0 closed');
    const failures = [
      [() => box.readFile('No space left on device'), /: there is no such file\. Check the path/],
      [() => box.readFile('plain/below'), /is a file, not a directory/],
      [() => box.writeFile('plain/below', ''), /is a file, not a directory/],
      [() => box.readFile('loop'), /link that leads nowhere/],
      [() => box.writeFile('n'.repeat(300), ''), /too long\. Shorten/],
      [() => box.writeFile('/proc/sys/kernel/hostname', ''), /read-only file system|permission is denied/],
      ...(isUser ? [[() => box.readFile('closed/file'), /permission is denied/]] : []),
    ];
    for (const [call, explanation] of failures) {
      const [, message] = (await failureOf(call())).message.split('in the sandbox');
      expect(message).toMatch(explanation);
      expect(message).not.toContain('space');
    }
  });

  test('a write that does not fit is an error, and leaves the old file', async () => {
    const { box } = shared;
    await box.exec('echo old >/var/tmp/file; head -c 300000000 /dev/zero >/var/tmp/ballast');
    expect(await failureOf(box.writeFile('/var/tmp/file', randomBytes(50_000)))).toMatchObject({
      code: 'FILE_ERROR',
      message: expect.stringMatching(/space/i),
    });
    expect(await outputOf(box, 'rm /var/tmp/ballast; ls -A /var/tmp; cat /var/tmp/file')).toBe('file\nold\n');
  });

  test('what is not a readable file of a sane size is refused, with the cause', async () => {
    const { box } = shared;
    await box.exec('mkfifo pipe; truncate -s 10G sparse');
    const causes = {
      missing: 'no such file',
      '/tmp': 'directory',
      pipe: 'regular',
      '/dev/zero': 'regular',
      sparse: 'too large',
    };
    for (const [path, cause] of Object.entries(causes)) {
      expect(await failureOf(box.readFile(path))).toMatchObject({
        code: 'FILE_ERROR',
        message: expect.stringContaining(cause),
      });
    }
    for (const path of ['/tmp', 'pipe', 'fresh/'])
      expect((await failureOf(box.writeFile(path, 'x'))).code).toBe('FILE_ERROR');
    expect((await failureOf(box.writeFile('big', Buffer.alloc(2 ** 28 + 1)))).message).toContain('too large');
  });

  test("a link that the sandbox plants never reaches the host's files", async () => {
    const { box, world } = shared;
    const secret = join(world.dir, 'secret');
    writeFileSync(secret, 'of the host');
    await box.exec(`ln -s ${secret} trap`);
    expect((await failureOf(box.readFile('trap'))).code).toBe('FILE_ERROR');
    await box.writeFile('trap', 'overwritten').catch(() => {});
    expect(readFileSync(secret, 'utf8')).toBe('of the host');
  });
});
