import { NEVER } from '../../util/abort.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { discoverApi } from './api/discover.js';
import { NoConnection } from './api/http.js';
import { apiRoute } from './api/route.js';
import { cliRoute } from './cli-route.js';
import type { Client } from './client.js';
import type { Route } from './route.js';

/** The API wherever it leads to the client's own engine, and otherwise the client. No I/O until the first call. */
export function bestRoute(client: Client): Route {
  const cli = cliRoute(client);
  let api: Route | undefined;
  const search = new SharedCalls<Route>();

  const find = async (signal: AbortSignal): Promise<Route> => {
    const found = await discoverApi(client, signal);
    api = found && apiRoute(client, found);
    return api ?? cli;
  };

  const via = async <T>(signal: AbortSignal, call: (route: Route) => Promise<T>): Promise<T> => {
    try {
      return await call(api ?? (await search.join(signal, find)));
    } catch (error) {
      if (!(error instanceof NoConnection)) throw error;
      // The client may get through, as Podman's does without its service. If not, it says why.
      api = undefined;
      return call(cli);
    }
  };

  return {
    facts: (signal) => via(signal, (route) => route.facts(signal)),
    inspectImage: (image, signal) => via(signal, (route) => route.inspectImage(image, signal)),
    find: (reference, signal) => via(signal, (route) => route.find(reference, signal)),
    describe: (id, signal, options) => via(signal, (route) => route.describe(id, signal, options)),
    list: (labels, signal) => via(signal, (route) => route.list(labels, signal)),
    exec: (...args) => via(NEVER, (route) => route.exec(...args)),
    execPrivileged: (...args) => via(NEVER, (route) => route.execPrivileged(...args)),
    start: (verb, id, timeoutMs, signal) => via(signal, (route) => route.start(verb, id, timeoutMs, signal)),
    rename: (container, name, signal) => via(signal, (route) => route.rename(container, name, signal)),
    remove: async (containers, force, signal) =>
      containers.length === 0 ? new Map() : via(signal, (route) => route.remove(containers, force, signal)),
  };
}
