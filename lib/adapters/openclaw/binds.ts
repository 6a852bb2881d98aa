// OpenClaw's rules for `docker.binds`. It applies them only in its own backends, and its SDK does not offer them.
import { realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import isPathInside from 'is-path-inside';
import type { Mount } from '../../index.js';
import { mount } from '../../options/mounts.js';
import { invalid } from '../../options/schema.js';
import type { Scope } from './host.js';

export const AGENT_WORKSPACE = '/agent';
const RESERVED_TARGETS = ['/workspace', AGENT_WORKSPACE];
const SYSTEM_FOLDERS = ['/etc', '/proc', '/sys', '/dev', '/root', '/boot', '/run', '/var/run'];
const CREDENTIALS = ['.aws', '.cargo', '.config', '.docker', '.gnupg', '.netrc', '.npm', '.ssh'];

const isWithin = (path: string, folder: string): boolean => path === folder || isPathInside(path, folder);

function followed(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return resolve(path);
  }
}

const bothWays = (path: string): string[] => [resolve(path), followed(path)];

function faultOf({ type, source, target }: Mount, { workspaceDir, agentWorkspaceDir, cfg }: Scope): string | undefined {
  if (type !== 'bind') return 'its source is not an absolute path. Give one';
  const sources = bothWays(source);
  const homes = [homedir(), process.env.OPENCLAW_HOME || homedir()];
  const exposed = [...SYSTEM_FOLDERS, ...homes.flatMap((home) => CREDENTIALS.map((name) => join(home, name)))]
    .flatMap(bothWays)
    .find((folder) => sources.some((path) => isWithin(path, folder) || isWithin(folder, path)));
  if (exposed) return `it would show the sandbox ${exposed}. Mount another folder`;
  if (!cfg.docker.dangerouslyAllowReservedContainerTargets && RESERVED_TARGETS.some((path) => isWithin(target, path)))
    return 'its target is reserved. Choose another, or set dangerouslyAllowReservedContainerTargets';
  const roots = [workspaceDir, agentWorkspaceDir].flatMap(bothWays);
  const isInWorkspace = sources.every((path) => roots.some((root) => isWithin(path, root)));
  if (!cfg.docker.dangerouslyAllowExternalBindSources && !isInWorkspace)
    return 'its source is outside the workspace. Move it there, or set dangerouslyAllowExternalBindSources';
  return undefined;
}

export function checkedBinds(scope: Scope): Mount[] {
  return (scope.cfg.docker.binds ?? []).map((written) => {
    const bind = mount(written.trim(), 'sandbox.docker.binds');
    const fault = faultOf(bind, scope);
    if (fault) throw invalid(`${JSON.stringify(written)} in sandbox.docker.binds is refused: ${fault}.`);
    return bind;
  });
}
