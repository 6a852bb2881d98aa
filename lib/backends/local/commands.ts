import { dirname, join } from 'node:path';
import type { Command } from '../../host/command.js';
import { LOCAL_MAIN } from '../../link/scripts.generated.js';
import type { LocalSandbox } from './registry.js';

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Every process of the sandbox inherits it. The dot keeps one mark from being the start of another. */
const markOf = ({ id }: LocalSandbox): string => `${id}.`;

export const runFolderOf = ({ folder }: LocalSandbox): string => join(folder, 'run');

function variablesOf(sandbox: LocalSandbox, agent: string): NodeJS.ProcessEnv {
  const { folder, definition } = sandbox;
  return {
    ...{ PATH, HOME: join(definition.data, 'home'), TMPDIR: join(folder, 'tmp') },
    ...definition.env,
    _SANDKEEPER_DOOR: dirname(agent),
    _SANDKEEPER_RUN: runFolderOf(sandbox),
    _SANDKEEPER_KEPT: join(folder, 'kept'),
    _SANDKEEPER_WORKSPACE: join(definition.data, 'workspace'),
  };
}

/** The scripts go in variables, out of sight of `ps` and of `pgrep -f`. */
export function mainCommand(sandbox: LocalSandbox, agent: string): Command {
  const { keeper, removeOnExit } = sandbox.definition;
  const env = { ...variablesOf(sandbox, agent), _SANDKEEPER_KEEPER: keeper, _SANDKEEPER_LOCAL: LOCAL_MAIN };
  const given = [agent, sandbox.folder, markOf(sandbox), removeOnExit ? 'remove' : ''];
  return { file: '/bin/sh', args: ['-c', 'eval "$_SANDKEEPER_LOCAL"', 'sandkeeper', ...given], cwd: '/', env };
}

/** Undefined if nothing of the sandbox has run since the boot. */
export function killCommand(sandbox: LocalSandbox, agent: string): Command | undefined {
  const { main } = sandbox;
  return main && { file: agent, args: ['end', markOf(sandbox), `${main.pid}:${main.started}`], cwd: '/', env: {} };
}

export function deleteCommand(path: string): Command {
  return { file: '/bin/sh', args: ['-c', 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }', path], env: { PATH } };
}

export function execCommand(sandbox: LocalSandbox | undefined, agent: string, script: string): Command {
  if (sandbox?.state !== 'running') {
    return { file: '/bin/sh', args: ['-c', 'echo "the sandbox is not running" >&2; exit 1'], env: {} };
  }
  const env = { ...variablesOf(sandbox, agent), _SANDKEEPER_HOST: markOf(sandbox) };
  return { file: '/bin/sh', args: ['-c', script], cwd: '/', env };
}
