import assert from 'node:assert/strict';
import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import { type Cases, outputOf, type Trial } from './trial.js';

const WORK =
  'echo 1 >file; echo 2 >FILE; chmod 400 FILE; ln file twin; echo 3 >~/home; echo 4 >/etc/installed; export KEPT=5';
const STATE = 'ls -ln file FILE; cat file FILE twin ~/home /etc/installed; echo "$KEPT"';

async function refusesAll(trial: Trial): Promise<void> {
  const [box, file] = [trial.box(), join(trial.folder, 'archive')];
  const calls = [() => box.snapshot(), () => box.rollback('any'), () => box.fork('other')];
  for (const call of [...calls, () => box.export(file), () => box.import(file)])
    await assert.rejects(call, { code: 'UNSUPPORTED' });
  assert.deepEqual(await trial.containers(), []);
}

async function keepsAll(trial: Trial): Promise<void> {
  const [supervisor, file] = [trial.supervisor(), join(trial.folder, 'archive')];
  const [box, moved] = [supervisor.sandbox('key'), supervisor.sandbox('moved')];
  await box.exec(WORK);
  const before = await outputOf(box, STATE);
  const { id } = await box.snapshot();
  await box.exec('rm -f file FILE ~/home /etc/installed; unset KEPT');
  const twin = await box.fork('twin', { from: id });
  await box.rollback(id);
  assert.deepEqual(await Promise.all([outputOf(box, STATE), outputOf(twin, STATE)]), [before, before]);

  await twin.export(file);
  await twin.destroy();
  await moved.import(file);
  await box.release();
  const packed: string[] = [];
  const onEvent = ({ type, key }: { type: string; key?: string | undefined }) =>
    type === 'packed' && packed.push(key ?? '');
  const { errors } = await trial.supervisor({ retention: { removeMs: 0 }, onEvent }).reap();
  assert.deepEqual([errors, packed, await trial.runningCount()], [[], ['key'], 0]);
  assert.deepEqual(await Promise.all([outputOf(box, STATE), outputOf(moved, STATE)]), [before, before]);
  await Promise.all([box.destroy(), moved.destroy()]);
}

export const snapshotCases: Cases = {
  async 'snapshots, rolls back, forks, packs, exports and imports, or else refuses to'(trial) {
    const supervisor = trial.supervisor();
    const refusal = await supervisor
      .sandbox('key')
      .snapshots()
      .then(() => undefined, codeOf);
    await (refusal === 'UNSUPPORTED' ? refusesAll(trial) : keepsAll(trial));
    assert.deepEqual([await trial.containers(), await supervisor.list()], [[], []]);
  },

  async 'leaves nothing after destroy()'(trial) {
    const supervisor = trial.supervisor();
    const box = supervisor.sandbox('key');
    await box.exec('echo 1 >file');
    assert.equal((await box.destroy()).container, 'removed');
    assert.deepEqual([await trial.containers(), await supervisor.list()], [[], []]);
    assert.equal((await box.restore()).restored, false);
  },
};
