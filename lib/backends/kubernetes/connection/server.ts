import type { ClientRequest, IncomingMessage } from 'node:http';
import { pipeline, type Readable } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import { codeOf, messageOf, SandboxError } from '../../../contract/errors.js';
import { shortageOf } from '../../../host/shortage.js';
import { isRecord } from '../../../options/schema.js';
import { onAbort } from '../../../util/abort.js';
import { parseJson } from '../../../util/json.js';
import { redact } from '../../../util/redact.js';
import { pause } from '../../../util/timing.js';
import { type Agents, agentsFor, type Certificates, type Https, loadHttps } from './agents.js';
import { authorityOf, Credentials } from './credentials.js';
import type { Access, UserEntry } from './kubeconfig.js';
import { type ApiRequest, ClusterFailure, failureOf, NoConnection, Refusal, shortened } from './request.js';

const MAX_RESENDS = 20;
const LONGEST_RETRY_AFTER_S = 5;

type Headers = Record<string, string | string[]>;

/** What a request needs in order to be sent now. */
export interface Prepared {
  url: string;
  headers: Headers;
  agents: Agents;
  https: Https;
  /** Never to be quoted, though a proxy may echo them. */
  secrets: string[];
}

/** The server had closed a connection that we kept. */
class StaleConnection extends ClusterFailure {}

function impersonationOf(user: UserEntry): Headers {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const all: [string, (string | undefined)[]][] = [
    ['user', [user.as]],
    ['uid', [user['as-uid']]],
    ['group', user['as-groups'] ?? []],
    ...extras.map(([name, values]): [string, string[]] => [`extra-${encodeURIComponent(name)}`, values]),
  ];
  // Node sends a header as Latin-1, and the server reads it as UTF-8.
  const encoded = (value: string | undefined): string[] => (value ? [Buffer.from(value).toString('latin1')] : []);
  const headers = all.map(([name, values]) => [`impersonate-${name}`, values.flatMap(encoded)] as const);
  return Object.fromEntries(headers.filter(([, values]) => values.length > 0));
}

export async function bodyOf(response: IncomingMessage, onOutput?: (text: string) => void): Promise<string> {
  const isZipped = response.headers['content-encoding'] === 'gzip';
  const body: Readable = isZipped ? pipeline(response, (await import('node:zlib')).createGunzip(), () => {}) : response;
  let whole = '';
  for await (const text of body.setEncoding('utf8')) {
    if (onOutput) onOutput(text);
    else whole += text;
  }
  return whole;
}

/** Only the API server's own kind of answer is believed, or quoted. */
export function refusalOf({ statusCode }: IncomingMessage, body: string, { secrets }: Prepared): ClusterFailure {
  if (statusCode === 401) return new Refusal('Unauthorized', "the server did not accept this account's credentials");
  const status = parseJson(body);
  if (!isRecord(status) || status.kind !== 'Status' || typeof status.message !== 'string')
    return new ClusterFailure(`the answer had the HTTP status ${statusCode}`);
  const reason = typeof status.reason === 'string' ? status.reason : undefined;
  return failureOf(reason, shortened(redact(status.message, secrets)));
}

/**
 * Calls `send` once the request has a secure connection, which does not hold up the process.
 * Returns a function that gives the request's errors their meaning.
 */
export function whenConnected(request: ClientRequest, send: () => void): (error: unknown) => unknown {
  let isConnected = false;
  const onConnected = (): void => {
    isConnected = true;
    try {
      send();
    } catch (error) {
      request.destroy(error as Error);
    }
  };
  request.on('socket', (socket) => {
    socket.unref();
    if (request.reusedSocket) onConnected();
    else socket.once('secureConnect', onConnected);
  });
  return (error) => {
    if (error instanceof SandboxError) return error;
    const complaint = shortened(messageOf(error)) || (codeOf(error) ?? 'no connection');
    const isStale = request.reusedSocket && ['ECONNRESET', 'EPIPE'].includes(codeOf(error) ?? '');
    const Failure = isStale ? StaleConnection : isConnected ? ClusterFailure : NoConnection;
    return shortageOf(error) ?? new Failure(complaint);
  };
}

/** The API server, over HTTPS from this process. */
export class ApiServer {
  readonly access: Access;
  readonly #credentials: Credentials;
  #tls: { certificates: Certificates; agents: Agents } | undefined;

  constructor(access: Access, env: NodeJS.ProcessEnv) {
    this.access = access;
    this.#credentials = new Credentials(access, env);
  }

  async prepare(path: string, signal: AbortSignal): Promise<Prepared> {
    const { cluster, user } = this.access;
    const https = await loadHttps();
    const { token, cert, key } = await this.#credentials.current(signal);
    if (token && /[^ -~]/.test(token)) throw new NoConnection('the token has characters that no token can have');
    return {
      url: cluster.server.replace(/\/+$/, '') + path,
      headers: {
        'user-agent': 'sandkeeper',
        ...impersonationOf(user),
        ...(token && { authorization: `Bearer ${token}` }),
      },
      agents: this.#agentsFor(https, { ca: authorityOf(cluster), cert, key }),
      https,
      secrets: token ? [token] : [],
    };
  }

  /** The body of a successful answer. */
  async send(request: ApiRequest, signal: AbortSignal, beforeStart?: () => void): Promise<string> {
    for (let resends = 0; ; resends++) {
      const prepared = await this.prepare(request.path, signal);
      signal.throwIfAborted();
      const mayResend = resends < MAX_RESENDS;
      const answer = await this.#exchange(request, prepared, signal, beforeStart).catch((error) => {
        // A POST may have arrived all the same. Any other request does no harm twice.
        if (!(error instanceof StaleConnection && request.method !== 'POST' && mayResend)) throw error;
      });
      if (!answer) continue;
      const { response, body } = answer;
      if (isSuccess(response)) return body;
      const seconds = response.statusCode === 429 ? Number(response.headers['retry-after']) : Number.NaN;
      if (!(seconds <= LONGEST_RETRY_AFTER_S && mayResend)) throw refusalOf(response, body, prepared);
      await pause(seconds * 1000, signal);
    }
  }

  /** For when the connections that are kept may be dead, or are of no more use. */
  closeIdle(): void {
    for (const socket of Object.values(this.#tls?.agents.calls.freeSockets ?? {}).flat()) socket?.destroy();
  }

  #agentsFor(https: Https, certificates: Certificates): Agents {
    if (this.#tls && isDeepStrictEqual(this.#tls.certificates, certificates)) return this.#tls.agents;
    this.closeIdle();
    try {
      this.#tls = { certificates, agents: agentsFor(https, this.access, certificates) };
    } catch (error) {
      throw new NoConnection(`the client certificate or its key is not usable (${codeOf(error)})`);
    }
    return this.#tls.agents;
  }

  #exchange({ method, body, onOutput }: ApiRequest, prepared: Prepared, signal: AbortSignal, beforeStart?: () => void) {
    const content = body && Buffer.from(JSON.stringify(body));
    const type = method === 'PATCH' ? 'application/strategic-merge-patch+json' : 'application/json';
    const headers = {
      ...prepared.headers,
      accept: 'application/json',
      ...(!onOutput && !this.access.cluster['disable-compression'] && { 'accept-encoding': 'gzip' }),
      ...(content && { 'content-type': type, 'content-length': content.length }),
    };
    let stopListening = (): void => {};
    return new Promise<{ response: IncomingMessage; body: string }>((resolve, reject) => {
      const request = prepared.https.request(prepared.url, { method, headers, agent: prepared.agents.calls });
      const explain = whenConnected(request, () => {
        beforeStart?.();
        request.end(content);
      });
      const fail = (error: unknown): void => reject(explain(error));
      request.on('error', fail).on('response', (response) => {
        bodyOf(response, isSuccess(response) ? onOutput : undefined).then((body) => resolve({ response, body }), fail);
      });
      stopListening = onAbort(signal, () => {
        reject(signal.reason);
        request.destroy();
      });
    }).finally(() => stopListening());
  }
}

function isSuccess({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}
