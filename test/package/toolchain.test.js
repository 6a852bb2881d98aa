// How a build gets its Go. Each proxy here is a folder; package.test.js takes the way that this machine offers.
import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cached } from '../../fixtures/cache.js';
import { requirePrograms } from '../../fixtures/engines/packages.js';
import { ARCHITECTURES } from '../../lib/build/go.js';
import { waysToDownload } from '../../lib/build/go-downloads.js';
import { moduleVersion } from '../../lib/build/pinned-go.js';
import { PACKAGE_ROOT, scratchFolder } from '../support/world.js';

const VERSION = moduleVersion(`linux-${ARCHITECTURES[process.arch]}`);
const NAME = VERSION.replace('v0.0.1-', '');

function zipIn(proxy) {
  const path = join(proxy, 'golang.org/toolchain/@v', `${VERSION}.zip`);
  mkdirSync(dirname(path), { recursive: true });
  return path;
}

const trueProxy = () =>
  cached('go-proxy', VERSION, (proxy) => {
    const [scratch, [[, download]]] = [join(proxy, 'scratch'), waysToDownload()];
    mkdirSync(scratch);
    renameSync(download(VERSION, scratch).zip, zipIn(proxy));
    rmSync(scratch, { recursive: true });
  });

/** A machine with an empty cache, and only curl and unzip. */
function machine() {
  requirePrograms({ curl: 'curl', unzip: 'unzip' });
  const [PATH, XDG_CACHE_HOME] = [scratchFolder(), scratchFolder()];
  for (const name of ['curl', 'unzip']) symlinkSync(String(execFileSync('which', [name])).trim(), join(PATH, name));
  const program = `import { goProgram, reportingFailure } from './lib/build/go.js';
    reportingFailure(() => console.log(goProgram('go')));`;
  const findGo = (variables) =>
    new Promise((resolve) => {
      const options = { cwd: PACKAGE_ROOT, env: { PATH, XDG_CACHE_HOME, ...variables } };
      execFile(process.execPath, ['--input-type=module', '--eval', program], options, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, go: stdout.trim(), stderr }),
      );
    });
  const addGo = (version) =>
    writeFileSync(join(PATH, 'go'), `#!/bin/sh\n[ "$1" = env ] && printf '${version}\\n/own\\n'`, { mode: 0o755 });
  return { cache: join(XDG_CACHE_HOME, 'sandkeeper'), findGo, addGo };
}

test('builds that start together share one Go, from the first proxy that has it', { timeout: 600_000 }, async () => {
  const { cache, findGo, addGo } = machine();
  mkdirSync(join(cache, 'draft-killed'), { recursive: true });
  utimesSync(join(cache, 'draft-killed'), 0, 0);
  addGo('go1.19.8');
  const [GOPROXY, go] = [`file://${scratchFolder()},file://${trueProxy()}`, join(cache, NAME, 'bin/go')];
  expect(await Promise.all([findGo({ GOPROXY }), findGo({ GOPROXY })])).toMatchObject([{ go }, { go }]);
  expect(readdirSync(cache)).toEqual([NAME]);
  expect(String(execFileSync(go, ['version'], { env: {} }))).toContain(NAME.replace(/\.linux.*/, ' linux'));
  expect(await findGo({ GOPROXY: 'off' })).toEqual({ code: 0, go, stderr: '' });
});

test('a Go on PATH that is new enough is used', async () => {
  const { findGo, addGo } = machine();
  addGo('go1.24.0');
  expect(await findGo({ GOPROXY: 'off' })).toEqual({ code: 0, go: '/own/bin/go', stderr: '' });
});

test('a download with another hash is refused, and nothing of it is left', async () => {
  const [{ cache, findGo }, proxy] = [machine(), scratchFolder()];
  writeFileSync(zipIn(proxy), 'something else');
  expect(await findGo({ GOPROXY: `file://${proxy}` })).toMatchObject({
    code: 1,
    stderr: /needs Go 1\.24 or later, and there is none on PATH.*its SHA-256 is \w+, and should be.*Install Go/s,
  });
  expect(readdirSync(cache)).toEqual([]);
});

test('a failure names its cause, and no password', async () => {
  const { findGo, addGo } = machine();
  addGo('go1.19.8');
  expect(await findGo({ GOPROXY: 'off' })).toMatchObject({ code: 1, stderr: /is go1\.19\.8\. GOPROXY forbids/ });
  const unwritable = { GOPROXY: 'off', XDG_CACHE_HOME: '/dev/null' };
  expect(await findGo(unwritable)).toMatchObject({ code: 1, stderr: /can't be written.*XDG_CACHE_HOME/ });
  const { stderr } = await findGo({ GOPROXY: 'file://me:secret@/absent' });
  expect(stderr).toMatch(/from file:\/\/\/absent: curl: /);
  expect(stderr).not.toContain('secret');
});
