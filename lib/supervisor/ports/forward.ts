import { once } from 'node:events';
import { type AddressInfo, createServer, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import type { Forward } from '../../contract/ports.js';
import { endedByReset, reset } from '../../host/resets.js';
import { throwIfShortage } from '../../host/shortage.js';
import { MAX_OPENED } from '../../link/ports/ports.js';
import type { Context } from '../shared/context.js';
import { registerForward } from './listeners.js';

const KEEP_ALIVE_MS = 30_000;
/** A client learns of these from its reset, and they are no fault of the host's. */
const ORDINARY_FAILURES = ['PORT_ERROR', 'NOT_FOUND', 'CLOSED'];

export interface ForwardOrder {
  key: string;
  host: string;
  port: number;
  connect(): Promise<Duplex>;
}

function cannotListen({ host, port }: ForwardOrder, error: unknown): SandboxError {
  const code = codeOf(error);
  const isAboutPort = code === 'EADDRINUSE' || code === 'EACCES';
  const advice = isAboutPort ? 'Choose another port, or 0 for a free one.' : 'Give a host that is this machine.';
  const message = `Could not listen on port ${port} of ${host} (${code ?? messageOf(error)}). ${advice}`;
  return new SandboxError('PORT_ERROR', message, { cause: error });
}

function urlOf({ address, family, port }: AddressInfo): string {
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
  return `http://${family === 'IPv6' ? `[${reachable}]` : reachable}:${port}`;
}

/** Each direction ends by itself. A failure of either side ends both. */
function join(client: Socket, inside: Duplex): void {
  if (client.destroyed) return void inside.destroy();
  if (inside.destroyed) return void reset(client);
  client.once('close', () => {
    if (!client.readableEnded || !inside.readableEnded) inside.destroy(new Error('The client has gone.'));
  });
  inside.once('error', () => {
    if (inside.readableEnded) client.destroySoon();
    else reset(client);
  });
  client.once('end', () => {
    if (endedByReset(client)) inside.destroy(new Error('The client has gone.'));
    else inside.end();
  });
  client.pipe(inside, { end: false }).pipe(client);
}

/** Listens on the host. Only its connections keep the process alive. */
export async function openForward(context: Context, order: ForwardOrder): Promise<Forward> {
  const { key, host, port, connect } = order;
  const ends = new Set<Duplex>();
  let hasWarned = false;

  const track = <T extends Duplex>(end: T): T => {
    if (!end.destroyed) ends.add(end.once('close', () => ends.delete(end)));
    return end;
  };
  const serve = async (client: Socket): Promise<void> => {
    track(client.on('error', () => {}));
    try {
      join(client, track(await connect()));
      hasWarned = false;
    } catch (error) {
      reset(client);
      if (hasWarned || ORDINARY_FAILURES.includes(codeOf(error) ?? '')) return;
      hasWarned = true;
      context.emit({ type: 'warning', key, reason: `A forward dropped a connection. ${messageOf(error)}` });
    }
  };

  const settings = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const server = createServer(settings, serve).on('error', () => {});
  // Those that wait for a sandbox to wake count too.
  server.maxConnections = MAX_OPENED;
  // In a cluster's worker, the port would otherwise be shared with the other workers' forwards.
  await once(server.listen({ host, port, exclusive: true }), 'listening').catch((error) => {
    throwIfShortage(error);
    throw cannotListen(order, error);
  });
  const address = server.unref().address() as AddressInfo;

  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closing ??= new Promise<void>((resolve) => {
      server.close(() => resolve());
      for (const end of ends) {
        if (end instanceof Socket) reset(end);
        else end.destroy(new Error('The forward was closed.'));
      }
    }).then(() => forget());
    return closing;
  };
  const forget = registerForward(context, key, close);
  const closed = new Promise<void>((resolve) => server.once('close', resolve));
  return { url: urlOf(address), port: address.port, close, closed };
}
