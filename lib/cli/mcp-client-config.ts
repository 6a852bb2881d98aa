import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { resolveHostPath } from '../options/mounts.js';
import type { CommonFlags } from './options.js';

/** What decides which engine and which state are ours. A client starts its servers with almost none of the user's variables. */
const VARIABLES =
  /^(PATH|XDG_(STATE_HOME|CONFIG_HOME|DATA_HOME|RUNTIME_DIR)|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS|TLS_VERIFY)|CONTAINER_(HOST|CONNECTION|SSHKEY)|CONTAINERS_(STORAGE_)?CONF|KUBECONFIG|KUBERC|HERMES_HOME)$/;

const withoutPassword = (value: string): string => value.replace(/^(\w+:\/\/[^/:@]*):[^/]*@/, '$1@');

/** An MCP client's entry for a server that finds what this command found, from any directory. */
export function mcpClientConfig(flags: CommonFlags): object {
  const { profile, stateDir, backend, binary, namespace, context, kubeconfig } = flags;
  const values = {
    profile,
    'state-dir': stateDir && resolveHostPath(stateDir),
    backend,
    binary: binary?.includes('/') ? resolve(binary) : binary,
    namespace,
    context,
    kubeconfig: kubeconfig && resolveHostPath(kubeconfig),
  };
  const given = Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]));
  const program = realpathSync(process.argv[1] ?? '');
  const args = [program, ...given, ...(flags.hermes ? ['--hermes'] : []), 'mcp', '--key', 'my-project'];
  const env = Object.entries(process.env).flatMap(([name, value]) =>
    value && VARIABLES.test(name) ? [[name, withoutPassword(value)]] : [],
  );
  return { mcpServers: { sandbox: { command: process.execPath, args, env: Object.fromEntries(env) } } };
}
