import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { messageOf } from '../../contract/errors.js';
import { invalid } from '../../options/schema.js';
import { quote } from '../../util/quote.js';
import { API_KEY_VARIABLE, keptApiKey } from '../api-key.js';
import { jsonOption } from '../options.js';
import { printLine, printNote } from '../output/print.js';
import { addRetentionOptions } from '../retention.js';
import { addSandboxOptions, wholeNumber } from '../sandbox-flags.js';
import { stoppable } from '../stoppable.js';
import { configFileOf, optionsFor, type SandboxFlags } from '../using.js';

interface ServeFlags extends SandboxFlags {
  host?: string;
  port?: number;
  domain?: string;
  tlsCert?: string;
  tlsKey?: string;
  behindProxy?: boolean;
  pool?: number;
  maxSandboxes?: number;
  maxConnections?: number;
  json?: boolean;
}

async function tlsOf({ tlsCert, tlsKey }: ServeFlags): Promise<{ cert: Buffer; key: Buffer } | undefined> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) throw invalid('--tls-cert and --tls-key go together. Give both.');
  const read = (path: string): Promise<Buffer> =>
    readFile(path).catch((error) =>
      Promise.reject(invalid(`Could not read ${path} (${messageOf(error)}). Check the path.`)),
    );
  return { cert: await read(tlsCert), key: await read(tlsKey) };
}

async function run(flags: ServeFlags): Promise<number> {
  const { host, port, domain, behindProxy, pool, maxSandboxes, maxConnections } = flags;
  const file = await configFileOf(flags);
  const { startFrom: _, ...options } = await optionsFor(flags, {}, file);
  const given = process.env[API_KEY_VARIABLE];
  const [{ serve }, tls] = await Promise.all([import('../../serve/index.js'), tlsOf(flags)]);
  const apiKey = given ?? (await keptApiKey(options));
  return stoppable(async (stopped) => {
    const server = await serve({
      ...{ ...options, apiKey, host, port, domain, tls, behindProxy, maxSandboxes, maxConnections },
      ...{ reaper: true, templates: file?.templates, pool: pool ? { size: pool } : undefined },
    });
    const { url } = server;
    if (flags.json) printLine(JSON.stringify({ url, apiKey }));
    else {
      printNote(`Serving E2B's API at ${url}. Give a client these variables:`);
      // A key that the operator gave does not belong in a log.
      const key = given === undefined ? apiKey : `"$${API_KEY_VARIABLE}"`;
      printLine(`export E2B_API_URL=${quote(url)} E2B_SANDBOX_URL=${quote(url)} E2B_API_KEY=${key}`);
    }
    if (!stopped.aborted) await once(stopped, 'abort');
    await server.close();
    return 0;
  });
}

export function addServe(program: Command): void {
  const command = program
    .command('serve')
    .summary("serve sandboxes to E2B's SDKs")
    .description(
      `Serve E2B's API until Ctrl-C. The API key is $${API_KEY_VARIABLE}, or else one that is kept in the state directory.`,
    )
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .option('--port <port>', 'the port, or 0 for a free one (default: 3928)', wholeNumber)
    .option('--domain <name[:port]>', "a sandbox's ports are at PORT-ID.DOMAIN (default: localhost and the port)")
    .option('--tls-cert <file>', 'serve HTTPS with this certificate')
    .option('--tls-key <file>', "the certificate's key")
    .option('--behind-proxy', 'another server ends TLS, so plain HTTP may leave loopback')
    .option('--pool <size>', 'keep this many spares of the default template', wholeNumber)
    .option('--max-sandboxes <count>', 'paused ones included (default: 256)', wholeNumber)
    .option('--max-connections <count>', 'default: 4096', wholeNumber)
    .addOption(jsonOption());
  addSandboxOptions(command, 'template').action(async () => {
    process.exitCode = await run(command.optsWithGlobals());
  });
  addRetentionOptions(command, ['sleepMs', 'removeMs']);
}
