import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Backend, CreateRequest, ExecStream } from '../contract/backend.js';
import { SandboxError } from '../contract/errors.js';
import { LABEL, unenforcedOf } from '../policy/identity.js';
import { NEVER } from '../util/abort.js';
import { overriding } from './overriding.js';
import { type Cases, eventually, outputOf } from './trial.js';

export const backendCases: Cases = {
  async 'lists and finds a container with the labels that it was given, and refuses its name to a second'(trial) {
    const { backend } = trial;
    const requests: CreateRequest[] = [];
    const create: Backend['create'] = (request, signal) => {
      requests.push(request);
      return backend.create(request, signal);
    };
    const box = trial.box({ labels: { team: 'blue' } }, { backend: overriding(backend, { create }) });
    await box.exec('true');
    const request = requests.at(-1);
    const [listed, ...others] = await trial.containers();
    assert.ok(request && listed);
    assert.deepEqual([listed.name, listed.state, others], [request.name, 'running', []]);
    assert.deepEqual({ ...listed.labels, ...request.labels }, listed.labels);
    assert.equal((await backend.find(request.name, NEVER))?.id, listed.id);
    assert.equal(await backend.find('sandkeeper-no-such-name', NEVER), undefined);
    assert.deepEqual(await backend.list({ [LABEL.profile]: trial.profile, [LABEL.id]: 'other' }, NEVER), []);

    const again = { ...request, labels: { ...request.labels, [LABEL.creation]: '0123456789abcdef' } };
    assert.equal(await backend.create(again, NEVER), 'conflict');
    assert.equal(await outputOf(box, 'echo unharmed'), 'unharmed\n');
  },

  async 'removes by id, leaves a running container unless forced, and takes one that is gone for a success'(trial) {
    const { backend } = trial;
    const box = trial.box();
    await box.exec('true');
    const first = await trial.containers();
    assert.equal((await backend.remove(first, false, NEVER)).size, 1);
    assert.equal((await backend.remove(first, true, NEVER)).size, 0);
    assert.deepEqual(await trial.containers(), []);

    assert.equal((await box.exec('true')).recreated, true);
    assert.equal((await backend.remove(first, true, NEVER)).size, 0);
    assert.equal(await trial.runningCount(), 1);
  },

  async 'removes synchronously what a selector matches, and nothing else'(trial) {
    const supervisor = trial.supervisor();
    await Promise.all(['a', 'b'].map((key) => supervisor.sandbox(key).exec('true')));
    const [doomed, spared] = await trial.containers();
    assert.ok(doomed && spared);
    const selector = Object.fromEntries(
      [LABEL.scope, LABEL.id, LABEL.format].map((name) => [name, doomed.labels[name] ?? '']),
    );
    assert.equal(
      trial.backend.removeSync([selector], 60_000, () => false),
      true,
    );
    await eventually('it is gone', async () => !(await trial.backend.find(doomed.name, NEVER)));
    assert.deepEqual(
      (await trial.containers()).map(({ id }) => id),
      [spared.id],
    );
  },

  async 'resize kills nothing to meet a limit; without it, a sandbox in use refuses other limits'(trial) {
    const { backend } = trial;
    if (!backend.resize) {
      await trial.box().exec('true');
      const change = async () => trial.box({ memoryMb: 400 }).exec('true');
      return assert.rejects(change, { code: /^(SPEC_CONFLICT|UNSUPPORTED)$/ });
    }
    const box = trial.box({ memoryMb: 400 });
    const job = await box.spawn('head -c 50000000 /dev/zero >/dev/shm/held; echo full; exec sleep 600');
    await eventually('it has filled its memory', async () => (await job.logs()).output.includes('full'));
    const [container] = await trial.containers();
    assert.ok(container);
    const isEnforced = !unenforcedOf(container).includes('memoryMb');
    if (isEnforced) assert.notEqual(await backend.resize(container, { memoryMb: 40 }, NEVER), 'applied');
    assert.equal(await backend.resize(container, { memoryMb: 400 }, NEVER), 'applied');
    assert.match(String(await backend.resize(container, { memoryMb: 500 }, NEVER)), /^(applied|unsupported)$/);
    assert.equal((await job.status()).state, 'running');
  },

  async 'ends a session container whose connections have dropped'(trial) {
    const { backend } = trial;
    const streams: ExecStream[] = [];
    let isCut = false;
    const exec: Backend['exec'] = async (...args) => {
      if (isCut) throw new SandboxError('ENGINE_UNAVAILABLE', 'The test has cut the connection.');
      const stream = await backend.exec(...args);
      streams.push(stream);
      return stream;
    };
    await trial
      .box(
        { lifetime: 'session' },
        { backend: overriding(backend, { exec, capabilities: { ...backend.capabilities, mountsAgent: false } }) },
      )
      .spawn('sleep 600');
    assert.equal(await trial.runningCount(), 1);
    isCut = true;
    for (const stream of streams) stream.kill();
    await sleep(backend.capabilities.reconnectMs ?? 0);
    await eventually('it has ended', async () => (await trial.runningCount()) === 0);
  },

  async 'capability resume: a sleeping sandbox wakes as it was, or else says that it was recreated'(trial) {
    const box = trial.box({}, { retention: { sleepMs: 0 } });
    await box.exec('echo kept >file; export MOOD=calm');
    await box.release();
    await eventually('it sleeps', async () => (await trial.runningCount()) === 0);
    const { stdout, recreated } = await box.exec('cat file; echo "$MOOD"');
    assert.deepEqual(
      [stdout, recreated],
      trial.backend.capabilities.resume ? ['kept\ncalm\n', false] : ['kept\n\n', true],
    );
  },

  async "capability isolation: the host's files are hidden, or else a setting that promises so is refused"(trial) {
    const { isolation } = trial.backend.capabilities;
    assert.equal(
      (await trial.box().exec('test -d "$FOLDER"', { env: { FOLDER: trial.folder } })).exitCode,
      isolation ? 1 : 0,
    );
    if (!isolation) assert.throws(() => trial.box({ network: false }), { code: 'UNSUPPORTED' });
  },

  async 'mounts: a folder of the host is mounted, or else refused'(trial) {
    writeFileSync(join(trial.folder, 'note'), 'from the host');
    const mounts = [{ source: join(trial.folder, 'note'), target: '/note', readOnly: true }];
    if (trial.backend.capabilities.honours.includes('mounts'))
      assert.equal(await outputOf(trial.box({ mounts }), 'cat /note'), 'from the host');
    else assert.throws(() => trial.box({ mounts }), { code: 'UNSUPPORTED' });
  },

  async "capability execAsRoot: another user's sandbox is writable, and root can be had where that is declared"(trial) {
    const { isolation, execAsRoot, honours } = trial.backend.capabilities;
    if (isolation && !honours.includes('user'))
      return assert.throws(() => trial.box({ user: '1234:1234' }), { code: 'UNSUPPORTED' });
    const box = trial.box(isolation ? { user: '1234:1234' } : {});
    const uid = isolation ? 1234 : process.getuid?.();
    assert.equal(await outputOf(box, 'touch file ~/file && id -u'), `${uid}\n`);
    if (!execAsRoot) return;
    const stream = await trial.backend.exec((await trial.containers())[0]?.name ?? '', 'id -u', { asRoot: true });
    stream.stdin.end();
    assert.equal(await text(stream.stdout), '0\n');
  },
};
