import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { begin, type Cases, outputOf } from './trial.js';

/** Prints how many of the processes in the file `pids` are alive. */
const COUNT_ALIVE = `n=0; for p in $(cat pids); do grep -qs 'State:.[^Z]' /proc/$p/status && n=$((n + 1)); done; echo $n`;

export const commandCases: Cases = {
  async 'gives each stream and the exit code, and carries state between commands and supervisors'(trial) {
    const { outcome, exitCode, stdout, stderr } = await trial
      .box()
      .exec('echo out; echo err >&2; mkdir d; cd d; export A=1; exit 3');
    assert.deepEqual([outcome, exitCode, stdout, stderr], ['exited', 3, 'out\n', 'err\n']);
    assert.equal(await outputOf(trial.box(), 'echo "${PWD##*/} $A"'), 'd 1\n');
  },

  async "sets the sandbox's variables exactly, and lets none of the host's in"(trial) {
    const value = `two\nlines with $HOME, $(id), $$ and 'quotes'`;
    process.env.SANDKEEPER_CONFORMANCE = 'of the host';
    try {
      const box = trial.box({ env: { VALUE: value }, forwardEnv: ['TOKEN'] }, { hostEnv: { TOKEN: 'forwarded' } });
      assert.equal(await outputOf(box, 'printf %s "$VALUE|$TOKEN|$SANDKEEPER_CONFORMANCE"'), `${value}|forwarded|`);
    } finally {
      delete process.env.SANDKEEPER_CONFORMANCE;
    }
  },

  async 'moves small and large files byte for byte'(trial) {
    const box = trial.box();
    for (const data of [Buffer.alloc(0), randomBytes(70_000), randomBytes(3_000_000)]) {
      await box.writeFile('/workspace/new folder/file', data);
      assert.ok(data.equals(await box.readFile('new folder/file')));
    }
  },

  async 'kills all that a command started, and neither a job nor another command'(trial) {
    const box = trial.box();
    const job = await box.spawn('sleep 600');
    const bystander = await begin(box, 'echo waiting; until [ -e finish ]; do sleep 0.1; done; echo finished');
    const controller = new AbortController();
    const command =
      'setsid sleep 600 & echo $! >pids; nohup sleep 600 >/dev/null & echo $! $$ >>pids; echo begun; wait';
    const killed = await box.exec(command, { signal: controller.signal, onStdout: () => controller.abort() });
    assert.deepEqual([killed.outcome, killed.stdout], ['interrupted', 'begun\n']);
    assert.equal(await outputOf(box, `wc -w <pids; ${COUNT_ALIVE}; touch finish`), '3\n0\n');
    assert.equal((await bystander.result).stdout, 'waiting\nfinished\n');
    assert.equal((await job.status()).state, 'running');
    assert.equal((await box.exec('sleep 600', { timeoutMs: 100 })).outcome, 'timeout');
  },

  async 'keeps a background process alive and out of later results'(trial) {
    const box = trial.box();
    await box.exec('while echo noise; do sleep 0.01; done & echo $! >pids');
    assert.equal(await outputOf(box, `sleep 0.3; ${COUNT_ALIVE}`), '1\n');
  },

  async 'keeps jobs for another supervisor to find'(trial) {
    const first = trial.box();
    const { id } = await first.spawn('echo one; until [ -e finish ]; do sleep 0.1; done; echo two; exit 5');
    await first.release();
    const second = trial.box();
    const [job] = await second.jobs();
    assert.ok(job);
    assert.deepEqual([job.id, (await job.status()).state], [id, 'running']);
    await second.exec('touch finish');
    assert.deepEqual(await job.wait(), { state: 'exited', exitCode: 5 });
    assert.equal((await job.logs()).output, 'one\ntwo\n');
  },
};
