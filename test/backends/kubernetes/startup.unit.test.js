import { expect, test } from 'vitest';
import { awaitStart } from '../../../dist/backends/kubernetes/startup.js';
import { failureOf } from '../../support/failure.js';
import { podThatIs } from './pod-status.js';

const waiting = (reason, message) => podThatIs({ waiting: { reason, message } });
const THROTTLED = waiting('ErrImagePull', 'pull QPS exceeded');
const BACK_OFF = 'Back-off pulling image "app"';

function follow(...states) {
  const api = { watch: async () => states.shift(), list: async () => [] };
  const request = { spec: { image: 'app', pullTimeoutMs: 60_000 }, env: {} };
  return awaitStart(
    { api, settings: { startTimeoutMs: Number.MIN_VALUE } },
    podThatIs({}),
    request,
    new AbortController().signal,
  );
}

test.each([BACK_OFF, `${BACK_OFF}: ErrImagePull: pull QPS exceeded`])(
  "the kubelet's own limit on pulls is waited out: %s",
  async (message) => {
    const running = podThatIs({ running: {} });
    expect(await follow(THROTTLED, waiting('ImagePullBackOff', message), running)).toBe(running);
  },
);

test.each([waiting('ErrImagePull', 'not found'), waiting('ImagePullBackOff', `${BACK_OFF}: ErrImagePull: not found`)])(
  'a pull that then fails is reported',
  async (failed) => {
    expect(await failureOf(follow(THROTTLED, failed))).toMatchObject({
      code: 'IMAGE_UNAVAILABLE',
      message: /not found/,
    });
  },
);
