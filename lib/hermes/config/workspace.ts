import { stat } from 'node:fs/promises';
import type { ExtraMount } from '../../backends/docker/extra-args.js';
import { codeOf } from '../../contract/errors.js';
import type { Mount, MountOptions } from '../../contract/spec.js';
import { mount } from '../../options/mounts.js';
import { expected, invalid, text } from '../../options/schema.js';
import type { HermesHome } from './home.js';
import { isWindowsPath, warnOfWindowsPath } from './host-paths.js';
import { exposedBy } from './private-paths.js';
import { pathOf } from './section.js';
import { sharedFolders } from './shared-folders.js';
import { flag, scalar } from './spellings.js';

/** What hermes takes for a folder of the host, whether or not it exists. */
const HOST_PATH = /^(\/home\/|\/Users\/|[A-Za-z]:[\\/])/;
const SANDBOX_PATH = /^(~$|\/(workspace|root)(\/|$))/;

/** The `cwd` setting, unless it is one of hermes' words for the launch folder. */
export function configuredCwd(home: HermesHome): { folder: string; path: string } | undefined {
  const found = home.terminal.find('cwd', (word) => ['', '.', 'auto', 'cwd'].includes(word));
  if (!found) return undefined;
  const path = pathOf(found);
  return { folder: text(scalar(found.value.content, path), path), path };
}

/** The supervisor's own advice, to write an object, does not hold in hermes' files. */
function volumeOf(written: string, path: string): Mount {
  try {
    return mount(written, path);
  } catch {
    const hint = ' A volume with other flags can go in docker_extra_args, after -v.';
    throw expected(path, '"source:/target", with :ro or :z after it if wanted', written, hint);
  }
}

function volumes(home: HermesHome): MountOptions[] {
  const targets = new Set<string>();
  return home.terminal.list('docker_volumes', (value, path) => {
    const written = scalar(value, path);
    const isRelative = volumeOf(written, path).type === 'bind' && !/^(\/|[A-Za-z]:[\\/])/.test(written);
    warnOfWindowsPath(written.slice(0, written.lastIndexOf(':/')), path, home.warn);
    const colon = written.indexOf(':');
    const absolute = isRelative ? home.hostPath(written.slice(0, colon)) + written.slice(colon) : written;
    const { source, target, readOnly, relabel } = mount(absolute, path);
    if (targets.has(target)) throw invalid(`${path} is a second mount on ${target}.`);
    targets.add(target);
    return { source, target, readOnly, relabel };
  });
}

const usesPlugin = (home: HermesHome): boolean => home.terminal.get('backend', scalar)?.toLowerCase() === 'sandkeeper';

const mountsWorkspace = (home: HermesHome): boolean =>
  home.terminal.get('docker_mount_cwd_to_workspace', flag) ?? false;

/** One that this user may not look at may still be open to the engine. */
const isMissing = (path: string): Promise<boolean> =>
  stat(path).then(
    () => false,
    (error: unknown) => codeOf(error) !== 'EACCES',
  );

/** The `cwd` setting, if it names a folder of the host that is to be mounted on /workspace. */
export async function mountedCwd(home: HermesHome): Promise<string | undefined> {
  const folder = mountsWorkspace(home) ? configuredCwd(home)?.folder : undefined;
  if (folder === undefined || SANDBOX_PATH.test(folder)) return undefined;
  const path = home.hostPath(folder);
  const found = await stat(path).catch(() => undefined);
  return HOST_PATH.test(folder) || found?.isDirectory() ? path : undefined;
}

/** The folder that `docker_mount_cwd_to_workspace` stands for, unless it can't or mustn't be mounted. */
async function impliedMount(home: HermesHome, stateDir: string | undefined): Promise<string | undefined> {
  const given = configuredCwd(home);
  const hostFolder = await mountedCwd(home);
  const setting = `terminal.docker_mount_cwd_to_workspace (${home.sources['terminal.docker_mount_cwd_to_workspace']})`;
  if (given && hostFolder !== undefined && (await isMissing(hostFolder))) {
    const fault = isWindowsPath(given.folder) ? 'is a Windows path' : 'does not exist';
    home.warn(`${setting} is not applied: ${given.folder} ${fault}. Give a folder of this system in ${given.path}.`);
    return undefined;
  }
  const folder = hostFolder ?? home.cwd;
  const exposed = await exposedBy(folder, home, stateDir);
  if (exposed) {
    const fix = "Use a project's own folder, or name what to mount in docker_volumes.";
    home.warn(`${setting} is not applied: a mount of ${folder} would show the sandbox ${exposed}. ${fix}`);
    return undefined;
  }
  if (given && hostFolder === undefined && !/^\/workspace(\/|$)/.test(given.folder))
    home.warn(`${given.path} is not mounted on /workspace: the launch folder, ${home.cwd}, is.`);
  return folder;
}

async function firstDirectory(home: HermesHome, fallback: string): Promise<string> {
  const given = configuredCwd(home);
  if (!given || (await mountedCwd(home)) !== undefined) return fallback;
  if (/^(~$|~?\/)/.test(given.folder) && !HOST_PATH.test(given.folder)) return given.folder;
  home.warn(`${given.path} is a relative path or a folder of the host, so commands start in ${fallback}.`);
  return fallback;
}

/** The mounts and the first directory, each of which depends on the other. */
export async function workspaceOptions(
  home: HermesHome,
  extraMounts: readonly ExtraMount[],
  stateDir: string | undefined,
): Promise<{ mounts: MountOptions[]; cwd: string }> {
  const mounts = volumes(home);
  if (usesPlugin(home)) {
    const targets = new Set([...mounts, ...extraMounts].map(({ target }) => target));
    mounts.push(...sharedFolders(home.folder).filter(({ target }) => !targets.has(target)));
  }
  if (!mountsWorkspace(home)) return { mounts, cwd: await firstDirectory(home, '/root') };

  const [taken] =
    Object.entries({ docker_volumes: mounts, docker_extra_args: extraMounts }).find(([, listed]) =>
      listed.some(({ target }) => target === '/workspace'),
    ) ?? [];
  if (taken) home.warn(`docker_mount_cwd_to_workspace is not applied: ${taken} has a mount on /workspace.`);
  const source = taken ? undefined : await impliedMount(home, stateDir);
  if (source) mounts.push({ source, target: '/workspace', readOnly: false, relabel: false });
  return { mounts, cwd: await firstDirectory(home, taken || source ? '/workspace' : '/root') };
}
