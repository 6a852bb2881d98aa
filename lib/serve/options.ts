import { BlockList, isIP } from 'node:net';
import * as z from 'zod';
import { SandboxError, type SandboxOptions, type Supervisor, type SupervisorOptions } from '../index.js';

/** docs/serve.md has every default. `sandbox` holds the settings of the SDKs' default templates. */
export interface ServeOptions extends Omit<SupervisorOptions, 'startFrom'> {
  /** At least 16 characters. Tokens derive from it, so keep it the same across restarts and replicas. */
  apiKey: string;
  host?: string;
  /** 0 picks a free one. */
  port?: number;
  /** A sandbox's ports are at `PORT-ID.DOMAIN`. It includes the port that clients use, unless that is the scheme's own. */
  domain?: string;
  /** In PEM. */
  tls?: { cert: string | Buffer; key: string | Buffer };
  /** Another server ends TLS in front of this one. */
  behindProxy?: boolean;
  /** Each is laid over `sandbox`. */
  templates?: Readonly<Record<string, SandboxOptions>>;
  maxConnections?: number;
}

export interface Server extends AsyncDisposable {
  /** For both `E2B_API_URL` and `E2B_SANDBOX_URL`. */
  readonly url: string;
  readonly apiKey: string;
  /** The sandbox with the id ID has the key `e2b-ID`. */
  readonly supervisor: Supervisor;
  /** Ends within `shutdownMs`, and leaves the sandboxes running. Never rejects. */
  close(): Promise<void>;
}

const pem = z.union([z.string().min(1), z.instanceof(Buffer)]);

const ownOptions = z.looseObject({
  apiKey: z.string().regex(/^[!-~]{16,256}$/, 'must be 16 to 256 characters of ASCII, with no space'),
  host: z.string().min(1).default('127.0.0.1'),
  port: z.int().min(0).max(65_535).default(3928),
  domain: z
    .string()
    .toLowerCase()
    .regex(
      /^[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?$/,
      'must be a name with an optional port, such as sandboxes.example.com',
    )
    .optional(),
  tls: z.strictObject({ cert: pem, key: pem }).optional(),
  behindProxy: z.boolean().default(false),
  templates: z.record(z.string().regex(/^[\w.-]{1,100}$/), z.custom<SandboxOptions>()).default({}),
  maxConnections: z.int().min(1).default(4096),
  maxSandboxes: z.int().min(1).default(256),
  shutdownMs: z.number().positive().default(15_000),
});

function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');
}

const invalid = (message: string): SandboxError => new SandboxError('INVALID_OPTION', message);

/** What is not the server's own is left for the supervisor to check. */
export function checkOptions(given: ServeOptions) {
  const { data, error } = ownOptions.safeParse(given);
  if (!data) throw invalid(`${['options', ...(error.issues[0]?.path ?? [])].join('.')}: ${error.issues[0]?.message}.`);
  const { apiKey, host, port, domain, tls, behindProxy, templates, maxConnections, ...others } = data;
  if (!isLoopback(host) && !tls && !behindProxy) {
    throw invalid(
      `On ${host}, the API key would cross the network in the clear. Give tls (--tls-cert and --tls-key), or behindProxy (--behind-proxy) if another server ends TLS.`,
    );
  }
  if ('startFrom' in others) throw invalid("A sandbox's settings come from its template. Drop startFrom.");
  const forSupervisor: SupervisorOptions & typeof others = others;
  return { apiKey, host, port, domain, tls, behindProxy, templates, maxConnections, forSupervisor };
}

export type Settings = ReturnType<typeof checkOptions>;
