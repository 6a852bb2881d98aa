// hermes' settings that narrow what a sandbox may do, and have no option of ours. To pass over one as unknown would give
// a laxer sandbox than its author asked for, so each is honoured or refused.
import { expected, invalid, type Parser } from '../../options/schema.js';
import type { HermesHome } from './home.js';
import { proxySection } from './iron-proxy.js';
import { flag, scalar } from './spellings.js';

const runtimeName: Parser<string> = (value, path) => {
  const name = scalar(value, path);
  if (/^\w[\w.-]*$/.test(name)) return name;
  throw expected(path, "the name of one of the engine's runtimes, such as runsc", value);
};

const networkMode: Parser<boolean | 'allowlist'> = (value, path) =>
  scalar(value, path).toLowerCase() === 'allowlist' ? 'allowlist' : flag(value, path);

/** Whether sandboxes get a network. It throws if they are to get one with a restriction that can't be applied. */
export function hasNetwork(home: HermesHome): boolean {
  const { terminal, sources } = home;
  const [isOn, mode] = [terminal.get('docker_network', flag) ?? true, terminal.get('container_network', networkMode)];
  if (!isOn || mode === false) return false;
  const refuse = (key: string, meaning: string): Error =>
    invalid(
      `${key} (${sources[key]}) ${meaning}, which sandkeeper can't apply from hermes' configuration. Set terminal.docker_network to false, or drop the key and name the hosts in sandkeeper's own network rules.`,
    );
  if (mode === 'allowlist') throw refuse('terminal.container_network', 'limits sandboxes to a list of hosts');
  if (proxySection(home).get('docker_internal_network', flag))
    throw refuse('proxy.docker_internal_network', "makes the proxy a sandbox's only way out");
  return true;
}

/** They come before the user's own extra arguments. */
export function hardeningArguments({ terminal }: HermesHome): string[] {
  const runtime = terminal.get('docker_runtime', runtimeName);
  return [
    ...(runtime === undefined ? [] : [`--runtime=${runtime}`]),
    ...(terminal.get('docker_readonly', flag) ? ['--read-only'] : []),
  ];
}
