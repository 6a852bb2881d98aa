// npm run test:vm. The installed package on Debian 13, with systemd, cgroup v2, a security module and XFS's quotas.
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Guest } from '../../fixtures/vm/guest.js';
import { installed } from '../support/installed.js';
import { PACKAGE_ROOT } from '../support/world.js';

const SECURITY_MODULE = process.env.SANDKEEPER_TEST_SECURITY_MODULE ?? 'apparmor';
const ARCHITECTURE = process.env.SANDKEEPER_TEST_ARCHITECTURE ?? 'amd64';
const IMAGE = 'localhost/sandkeeper-bash:1';
const ENGINES = [
  { title: 'Docker', name: 'docker', user: 'root', profile: /^docker-default \(enforce\)/ },
  { title: 'rootful Podman', name: 'podman', user: 'root', profile: /^containers-default\S+ \(enforce\)/ },
  { title: 'rootless Podman', name: 'podman', user: 'dev', profile: /unconfined/ },
];

const guest = new Guest();
const asUser = ({ user }, command) => `runuser --login ${user} <<'END'\ncd /opt/app && ${command}\nEND`;
const taskLine = (engine, task) => `node tasks.js ${engine.name} ${IMAGE} ${task}`;
const perform = async (engine, task) => JSON.parse(await guest.run(asUser(engine, taskLine(engine, task))));

beforeAll(async () => {
  await guest.start({ architecture: ARCHITECTURE, securityModule: SECURITY_MODULE });
  for (const path of ['test/vm/tasks.js', 'test/package/main-job.js', 'fixtures/images/busybox.sh'])
    cpSync(join(PACKAGE_ROOT, path), join(guest.share, path.split('/').at(-1)));
  execFileSync('tar', ['-C', installed.folder, '-cf', join(guest.share, 'app.tar'), '.']);
  await guest.run('mkdir /opt/app; tar -C /opt/app -xf /share/app.tar; cp /share/*.js /opt/app; chmod 777 /opt/app');
  await guest.run('bash /share/busybox.sh bash /opt/app/image.tar');
  for (const engine of ENGINES)
    await guest.run(asUser(engine, `${engine.name} import --change 'ENV PATH=/usr/bin:/bin' image.tar ${IMAGE}`));
});
afterAll(() => guest.stop());

describe.each(ENGINES)('on $title', (engine) => {
  test('the main job is done', async () => {
    const orders = JSON.stringify({
      engine: engine.name,
      options: { profile: engine.name, sandbox: { image: IMAGE } },
    });
    const said = await guest.run(asUser(engine, `node main-job.js '${orders}'`));
    expect(said).toMatch(/^hello world, token; interrupted; Stopped 1 job\. Sandbox removed, files kept\./);
  });

  test('kills work under the security module', async () => {
    const label = SECURITY_MODULE === 'selinux' ? /:container_t:/ : engine.profile;
    expect(await perform(engine, 'kills')).toMatchObject({ label, flag: /1$/, outcome: 'timeout', left: [] });
  });

  test('the internet is reached, and the LAN and the host are not', async () => {
    expect(await perform(engine, 'walls')).toEqual({ byDefault: 'internet', allowed: 'internet lan' });
  });

  test('cgroup v2 holds the limits, and each is named when it is hit', async () => {
    const { diskKb, ...seen } = await perform(engine, 'limits');
    expect(seen).toEqual({
      cgroup: `${96 * 2 ** 20} 80 150000 100000`,
      ...{ memory: 'memory', pids: 'pids', ownDisk: 'disk', workspace: 'disk', unenforced: [] },
    });
    expect(diskKb < 200_000, 'a quota sets the size of its own disk').toBe(engine.user === 'root');
  });
});

describe('after a reboot', () => {
  beforeAll(async () => {
    for (const engine of ENGINES) {
      const holding = `{ setsid ${taskLine(engine, 'hold')} 2>&1 & } | head -n 1`;
      expect(await guest.run(asUser(engine, holding))).toBe('holding');
    }
    await guest.reboot();
  });

  test.each(ENGINES)(
    '$title has the files, installs, state and walls, and no container of a session',
    async (engine) => {
      expect(await perform(engine, 'resume')).toEqual({
        ...{ errors: [], left: ['kept'], kept: 'work installed state' },
        ...{ reached: 'internet', passing: 'turn' },
      });
    },
  );
});
