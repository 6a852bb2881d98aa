import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { Hono } from 'hono';
import type { Tenant } from '../sandboxes/tenant.js';
import { asHttpError, HttpError, sendFailure, sendJson } from './failure.js';

/** `c.env` has Node's own request and response. */
export type ControlEnv = { Bindings: HttpBindings };
/** A request gets here once its token is checked, and its sandbox runs. */
export type SandboxEnv = ControlEnv & { Variables: { tenant: Tenant } };

export type Listener = (incoming: IncomingMessage, outgoing: ServerResponse) => Promise<void>;
export type Warn = (reason: string) => void;

/** What a handler returns once it has written to Node's response. */
export const SENT = RESPONSE_ALREADY_SENT;

/** It is quicker than `c.json()`, which goes by way of a web stream. */
export function reply({ env }: { env: HttpBindings }, value: unknown, status = 200): Response {
  sendJson(env.outgoing, status, value);
  return SENT;
}

/** A handler may throw an HttpError or a SandboxError. */
export function listenerOf<E extends ControlEnv>(app: Hono<E>, warn: Warn): Listener {
  app.notFound(({ req }) => {
    throw new HttpError(404, `There is no route ${req.method} ${req.path.slice(0, 200)}.`);
  });
  app.onError((error, { env, req }) => {
    const failure = asHttpError(error);
    if (failure.status === 500) warn(`${req.method} ${req.path} failed. ${failure.message}`);
    sendFailure(env.outgoing, failure);
    return SENT;
  });
  // By default it would replace the host's global Request and Response.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}
