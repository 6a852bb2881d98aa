import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { sdkOf } from '../../../fixtures/hosted/sdks.js';
import { hostEnvironment } from '../../support/host-environment.js';
import { mainEngine, PACKAGE_ROOT, scratchFolder } from '../../support/world.js';

/** Starts a service's stand-in for this file's tests, and leads every SDK of this process and its children to it. */
export function useStandIn(service, more = {}) {
  const dir = scratchFolder(afterAll);
  const log = join(dir, 'destinations');
  const waiting = [];
  let child;

  beforeAll(async () => {
    const modules = sdkOf(service);
    child = fork(`${PACKAGE_ROOT}fixtures/hosted/main.js`, [service, JSON.stringify(mainEngine), dir], {
      ...{ execArgv: [], env: hostEnvironment() },
    });
    const [{ variables }] = await once(child, 'message');
    child.on('message', ({ id, value }) => waiting[id](value));
    // No test may find a real account's settings.
    for (const name of Object.keys(process.env)) if (/^(DAYTONA|MODAL)_|_proxy$/i.test(name)) delete process.env[name];
    writeFileSync(log, '');
    Object.assign(process.env, variables, more, {
      NODE_PATH: modules,
      NODE_OPTIONS: `--require ${PACKAGE_ROOT}fixtures/hosted/only-loopback.cjs`,
      SANDKEEPER_TEST_DESTINATIONS: log,
    });
  }, 600_000);

  afterAll(async () => {
    child?.disconnect();
    if (child) await once(child, 'exit');
  });

  return {
    /** One of the controls of fixtures/hosted. */
    ask: (name, ...args) => new Promise((resolve) => child.send({ id: waiting.push(resolve) - 1, name, args })),
    /** Every place that an SDK has tried to reach. */
    destinations: () => [...new Set(readFileSync(log, 'utf8').split('\n').filter(Boolean))],
  };
}
