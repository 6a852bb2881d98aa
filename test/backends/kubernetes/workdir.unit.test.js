import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { POD } from '../../../dist/backends/kubernetes/pods.js';
import { WorkdirKeeper } from '../../../dist/backends/kubernetes/workdir/create.js';
import { failureOf } from '../../support/failure.js';
import { podThatIs } from './pod-status.js';

const RUNNING = podThatIs({ running: {} });
const made = { id: 'uid', name: 'pod', labels: {}, [POD]: RUNNING };

function refusedExec() {
  const stderr = Readable.from([Buffer.from('container not found ("sandbox")')]);
  return { stdin: new PassThrough(), stdout: new PassThrough(), stderr, closed: once(stderr, 'end'), kill() {} };
}

/** Every exec is refused, and the pod's status goes through `later`. */
function createWith(...later) {
  const cluster = { client: { exec: refusedExec }, api: { watch: async () => later.shift() } };
  const keeper = new WorkdirKeeper(cluster, { create: async () => made });
  return keeper.create({ spec: { image: 'app' }, data: {}, labels: {} }, new AbortController().signal);
}

test('a new pod whose container has ended before its status says so is left to the supervisor, which tries again', async () => {
  expect(await createWith(RUNNING, RUNNING, podThatIs({ terminated: { exitCode: 0 } }))).toBe(made);
});

test('one that goes on running and takes no command is an error, since its WORKDIR is unknown', async () => {
  expect(await failureOf(createWith(RUNNING, RUNNING, RUNNING))).toMatchObject({
    code: 'ENGINE_UNAVAILABLE',
    message: /container not found/,
  });
});
