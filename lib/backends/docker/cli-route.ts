import type { ExecStream } from '../../contract/backend.js';
import { openStream } from '../../host/subprocess.js';
import { parseJson } from '../../util/json.js';
import type { Client } from './client.js';
import { complaintOf } from './complaints.js';
import { engineFacts } from './facts.js';
import { inspectImage } from './images.js';
import { inspect, list } from './inspect.js';
import { remove } from './remove.js';
import { rename } from './rename.js';
import type { Route } from './route.js';

function exec(
  client: Client,
  flags: readonly string[],
  container: string,
  command: readonly string[],
): Promise<ExecStream> {
  // A command may have deleted the image's directory, and exec fails without it.
  // Podman watches stdin for its detach keys even without a terminal, and data may hold them.
  return openStream(
    client.command(['exec', '--interactive', '--workdir=/', '--detach-keys=', ...flags, container, ...command]),
  );
}

export function cliRoute(client: Client): Route {
  return {
    facts: (signal) => engineFacts(client, signal),
    inspectImage: (image, signal) => inspectImage(client, image, signal),
    find: async (reference, signal) => (await inspect(client, [reference], signal))[0],
    async describe(id, signal, options) {
      const flags = options?.withSize ? ['--size'] : [];
      const printed = parseJson((await client.call(['container', 'inspect', ...flags, id], signal)).stdout);
      return Array.isArray(printed) ? printed[0] : undefined;
    },
    list: (labels, signal) => list(client, labels, signal),
    exec: async (container, script, asRoot) =>
      exec(client, asRoot ? ['--user=0:0'] : [], container, ['/bin/sh', '-c', script]),
    execPrivileged: async (container, command) => exec(client, ['--user=0:0', '--privileged'], container, command),
    async start(verb, id, timeoutMs, signal) {
      const result = await client.call([verb, id], signal, { timeoutMs });
      return result.exitCode === 0 ? undefined : complaintOf(result);
    },
    rename: (container, name, signal) => rename(client, container, name, signal),
    remove: (containers, force, signal) => remove(client, containers, force, signal),
  };
}
