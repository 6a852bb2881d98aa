// Go publishes its releases as modules. Each way to get one takes its version and a scratch folder, and gives
// `{ zip, unpack }`, where `unpack()` gives the folder of its files.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const MODULE = 'golang.org/toolchain';
/** What `direct` in GOPROXY means for that module. */
const ORIGIN = 'https://go.dev/dl/mod';

const isOnPath = (name) => (process.env.PATH ?? '').split(delimiter).some((folder) => existsSync(join(folder, name)));
const withoutPassword = (text) => text.replace(/\/\/[^/\s]*@/g, '//');

function run(program, args, cwd, variables) {
  const env = { ...process.env, LC_ALL: 'C', ...variables };
  const { status, stdout, stderr, error } = spawnSync(program, args, { cwd, env, encoding: 'utf8' });
  if (error) throw error.code === 'ENOENT' ? new Error(`${program} is not installed`) : error;
  if (status !== 0) throw new Error(withoutPassword(stderr.trim().split('\n').at(-1)) || `${program} failed`);
  return stdout;
}

/** A Go that is too old to build with can still download. */
function withGo(go, version, cwd, variables) {
  const modules = join(cwd, 'modules');
  const own = { GOPATH: cwd, GOMODCACHE: modules, GOFLAGS: '-modcacherw', GO111MODULE: 'on', GOTOOLCHAIN: 'local' };
  run(go, ['mod', 'download', `${MODULE}@${version}`], cwd, { ...own, GOWORK: 'off', ...variables });
  return {
    zip: join(modules, 'cache/download', MODULE, '@v', `${version}.zip`),
    unpack: () => join(modules, `${MODULE}@${version}`),
  };
}

/** Lists of its own let apt work without root, and on a machine that has none. */
function withSystemGo(version, cwd) {
  mkdirSync(join(cwd, 'lists/partial'), { recursive: true });
  // The system's settings without its hooks, which write where only root may.
  const settings = run('apt-config', ['dump'], cwd).replace(/^(APT::Update|DPkg)::.*\n/gm, '');
  const own = ['Etc::Parts "/dev/null"', 'Etc::Main "/dev/null"', `State::Lists "${cwd}/lists"`, `Cache "${cwd}"`];
  const APT_CONFIG = join(cwd, 'apt.conf');
  writeFileSync(APT_CONFIG, `${settings}${own.map((line) => `Dir::${line};\n`).join('')}Debug::NoLocking "true";\n`);
  const apt = (program, ...args) => run(program, args, cwd, { APT_CONFIG });
  apt('apt-get', 'update');
  const [name] = /golang-[\d.]+-go/.exec(apt('apt-cache', 'depends', 'golang-go')) ?? ['golang-go'];
  apt('apt-get', 'download', name);
  run('dpkg-deb', ['--extract', readdirSync(cwd).find((file) => file.endsWith('.deb')), 'system'], cwd);
  const GOROOT = join(cwd, 'system/usr/lib', name.replace(/^golang-(.*)-go$/, 'go-$1'));
  return withGo(join(GOROOT, 'bin/go'), version, cwd, { GOROOT });
}

function withCurl(proxy, version, cwd) {
  const url = `${proxy.replace(/\/$/, '')}/${MODULE}/@v/${version}.zip`;
  const patience = ['--connect-timeout', '30', '--speed-time', '60', '--retry', '2'];
  const flags = ['--fail', '--silent', '--show-error', '--location', '--netrc-optional', ...patience];
  run('curl', [...flags, '--output', 'go.zip', '--url', url], cwd);
  const unpack = () => {
    run('unzip', ['-q', 'go.zip'], cwd);
    return join(cwd, `${MODULE}@${version}`);
  };
  return { zip: join(cwd, 'go.zip'), unpack };
}

/** `[name, download]` pairs. Those that know this machine's mirrors come first. */
export function waysToDownload() {
  const entries = (process.env.GOPROXY || 'direct').split(/[,|]/).map((entry) => entry.trim());
  const allowed = entries.slice(0, [...entries, 'off'].indexOf('off')).filter(Boolean);
  if (allowed.length === 0) throw new Error('GOPROXY forbids downloads.');
  const proxies = allowed.map((entry) => (entry === 'direct' ? ORIGIN : entry.replace(/^(?!\w+:\/\/)/, 'https://')));
  return [
    isOnPath('go') && ['with the Go on PATH', (...args) => withGo('go', ...args)],
    isOnPath('apt-get') && ["with the Go in the system's packages", withSystemGo],
    ...proxies.map((proxy) => [`from ${withoutPassword(proxy)}`, (...args) => withCurl(proxy, ...args)]),
  ].filter(Boolean);
}
