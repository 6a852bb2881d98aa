// The ports of a sandbox that the server answers itself, in place of E2B's programs there.
import { type Context, Hono } from 'hono';
import { CODE_PORT, codeRoutes } from './code/routes.js';
import { envdRoutes } from './envd/routes.js';
import { signerOf } from './envd/signature.js';
import { type Listener, listenerOf, type SandboxEnv, type Warn } from './http/app.js';
import { HttpError } from './http/failure.js';
import { ENVD_PORT, type Names, refuseWebPages, targetOf } from './http/target.js';
import { isSame } from './keys.js';
import type { Fleet } from './sandboxes/fleet.js';
import { admit } from './sandboxes/lifecycle.js';

interface OwnPort {
  port: number;
  routes(): Hono<SandboxEnv>;
  /** The paths for which an SDK sends only the token for ports. That token is given to visitors, so none may run code. */
  forTrafficToken?: RegExp;
}

const OWN_PORTS: readonly OwnPort[] = [
  { port: ENVD_PORT, routes: envdRoutes },
  { port: CODE_PORT, routes: codeRoutes, forTrafficToken: /^\/contexts(\/|$)/ },
];

/** The id of the sandbox that the request may use. */
async function authorize(fleet: Fleet, names: Names, own: OwnPort, c: Context<SandboxEnv>): Promise<string> {
  const { incoming, outgoing } = c.env;
  const target = targetOf(incoming, names);
  const id = target === 'api' ? undefined : target.id;
  if (own.port === ENVD_PORT && c.req.path === '/files' && c.req.query('signature') !== undefined) {
    const signer = await signerOf(fleet, c, id);
    // Such a URL is made to be handed to a browser.
    outgoing.setHeader('access-control-allow-origin', '*');
    return signer;
  }
  refuseWebPages(incoming);
  const { 'x-access-token': access, 'e2b-traffic-access-token': traffic } = incoming.headers;
  if (id && isSame(access, fleet.keys.accessToken(id))) return id;
  if (id && own.forTrafficToken?.test(c.req.path) && isSame(traffic, fleet.keys.trafficToken(id))) return id;
  throw new HttpError(401, "The sandbox's access token is missing or wrong. Connect to the sandbox again.");
}

export function ownPorts(fleet: Fleet, names: Names, warn: Warn): Map<number, Listener> {
  const listenerFor = (own: OwnPort): Listener => {
    const app = new Hono<SandboxEnv>().use(async (c, next) => {
      // Asking whether a sandbox runs must not resume it.
      const tenant = await admit(fleet, await authorize(fleet, names, own, c), c.req.path !== '/health');
      c.set('tenant', tenant);
      // A response may outlast its handler, and a handler its client.
      if (!c.env.outgoing.closed) c.env.outgoing.once('close', tenant.enter());
      await next().finally(tenant.enter());
    });
    return listenerOf(app.route('/', own.routes()), warn);
  };
  return new Map(OWN_PORTS.map((own) => [own.port, listenerFor(own)]));
}
