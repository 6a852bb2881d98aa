import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { imageWith, printed, withHostVariables, writeFiles } from '../../support/inside.js';
import { withoutDoor } from '../../support/retention.js';
import { engines, failureOf, scratchFolder, World } from '../../support/world.js';

const SECRET = /planted/;
const hostEnv = { FORWARDED: 'planted-forwarded', PASSED: 'planted-passed', OPENAI_API_KEY: 'planted-withheld' };
const call = { env: { FOR_CALL: 'planted-call' } };

function contentsOf(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  return paths.map((path) => [path, statSync(path).isFile() && readFileSync(path, 'utf8')]);
}

/** A world with a secret in every setting that takes one, whose engine client notes each command line. */
async function plant(engine) {
  const world = new World(engine);
  const temporary = scratchFolder();
  const proxy = createServer((connection) => connection.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void proxy.close());
  await once(proxy, 'listening');
  const sandbox = {
    env: { PLAIN: 'planted-plain', LINES: 'planted-first\n"planted-second"', DOCKER_X: 'planted-aliased\n' },
    forwardEnv: ['FORWARDED'],
    passthroughEnv: ['PASSED', 'OPENAI_API_KEY'],
    egress: {
      proxyUrl: `http://user:planted-password@127.0.0.1:${proxy.address().port}`,
      caCertPath: join(writeFiles(world.dir, { 'ca.crt': 'certificate' }), 'ca.crt'),
      tokens: { API_KEY: 'planted-token' },
    },
  };
  return {
    world,
    proxy,
    supervisor(fault = '', adapt = (backend) => backend) {
      const binary = world.faultyBinary(`printf '%s\\n' "$*" >>"$dir/command-lines"\n${fault}`);
      return world.supervisor({ backend: adapt(world.backend({ binary })), hostEnv, sandbox });
    },
    watchTemporaryFiles: () => withHostVariables({ TMPDIR: temporary }),
    expectNone(...more) {
      const commandLines = readFileSync(join(world.dir, 'command-lines'), 'utf8');
      expect(commandLines).toMatch(/^run /m);
      const labels = world.containers().map((container) => container.labels);
      const places = {
        commandLines,
        labels,
        events: world.events,
        state: contentsOf(world.stateDir),
        temporary: contentsOf(temporary),
        more,
      };
      for (const [place, content] of Object.entries(places)) {
        const text = inspect(content, { depth: null, showHidden: true, maxStringLength: null, maxArrayLength: null });
        expect(text, place).not.toMatch(SECRET);
      }
    },
  };
}

describe.each(engines)('on $name', (engine) => {
  test('secrets reach the sandbox, and no command line, event, label, record or report', async () => {
    const planted = await plant(engine);
    planted.watchTemporaryFiles();
    const supervisor = planted.supervisor();
    const box = supervisor.sandbox('key');
    expect((await printed(box, 'env', call)).match(/planted-\w+/g)).toEqual(
      expect.arrayContaining(
        ['plain', 'second', 'aliased', 'forwarded', 'passed', 'token', 'call'].map((name) => `planted-${name}`),
      ),
    );
    await box.spawn('sleep 600', call);
    await box.exec('cat', { ...call, stdin: Buffer.alloc(5_000_000), maxOutputBytes: 0 });
    await box.exec('sleep 60', { ...call, timeoutMs: 100 });
    const conflict = await failureOf(
      planted
        .supervisor()
        .sandbox('key', { env: { PLAIN: 'planted-other' } })
        .exec('true'),
    );
    expect(conflict.code).toBe('SPEC_CONFLICT');
    planted.expectNone(conflict, await supervisor.list(), await supervisor.reap({ dryRun: true }));
    planted.expectNone(await box.reset(), await supervisor.close());
  });

  test('failures do not show them, even when the engine or the image prints them', async () => {
    const planted = await plant(engine);
    const { world, proxy } = planted;
    const loud = imageWith(world, {
      files: { 'bin/loud': '#!/bin/sh\nenv >&2; exit 1\n' },
      changes: ['ENTRYPOINT ["/bin/loud"]'],
    });
    planted.watchTemporaryFiles();
    const attempt = (fault, overrides, options = call) =>
      failureOf(planted.supervisor(fault).sandbox('key', overrides).exec('true', options));
    const quoting = '[ "$1" = run ] && { echo bad variables: $(grep planted) "$LINES" >&2; exit 125; }';
    const loudShell = `[ "$1" = exec ] && { echo "sh: Illegal number: planted-plain" >&2; exit 2; }`;
    const errors = [
      await attempt(quoting),
      await failureOf(planted.supervisor(loudShell, withoutDoor).sandbox('key').exec('true', call)),
      await attempt('', { image: loud, entrypoint: 'image' }),
      await attempt('', { user: '99999999999:0' }),
      await attempt('', { image: 'localhost/absent:1', pull: 'never' }),
      await attempt('', { env: { API_KEY: 'planted-clash' } }),
      await attempt('', {}, { env: { HTTPS_PROXY: 'planted-proxy' } }),
      await attempt('', {}, { env: { BAD: 'planted\0' } }),
    ];
    proxy.close();
    errors.push(await attempt(''));
    expect(errors.map(({ code }) => code)).toEqual([
      ...Array(4).fill('CREATE_FAILED'),
      ...['IMAGE_UNAVAILABLE', 'EGRESS_REFUSED', 'EGRESS_REFUSED', 'INVALID_OPTION', 'EGRESS_REFUSED'],
    ]);
    expect(errors[0].message).toContain('PLAIN=[hidden]');
    expect(errors[1].message).toContain('Illegal number: [hidden]');
    planted.expectNone(errors);
  });
});
