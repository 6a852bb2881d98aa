import type { Client } from '../client.js';
import { type EngineFacts, engineFacts, factsIn, INFO_MS } from '../facts.js';
import { type Image, imageIn, refuseUnlessMissing } from '../images.js';
import type { Route } from '../route.js';
import { find, list, remove, rename } from './containers.js';
import { containerPath, type EngineApi } from './engine-api.js';
import { exec } from './exec.js';

async function askFacts(api: EngineApi, signal: AbortSignal): Promise<EngineFacts> {
  const { json, complaint } = await api.call({ method: 'GET', path: '/info' }, signal, INFO_MS);
  const facts = factsIn(json);
  if (!facts) throw api.failed('describe itself', complaint);
  return facts;
}

async function inspectImage(api: EngineApi, image: string, signal: AbortSignal): Promise<Image | undefined> {
  const reply = await api.call({ method: 'GET', path: `/images/${encodeURIComponent(image)}/json` }, signal);
  const failed = (): Error => api.failed('inspect an image', reply.complaint);
  return imageIn(reply.json) ?? refuseUnlessMissing(image, reply.complaint ?? '', failed);
}

export function apiRoute(client: Client, api: EngineApi): Route {
  return {
    // The facts choose the flags of the client's `run`, and Podman's depend on the client as well.
    facts: (signal) => engineFacts(client, signal, api.isPodman ? undefined : (shared) => askFacts(api, shared)),
    inspectImage: (image, signal) => inspectImage(api, image, signal),
    find: (reference, signal) => find(api, reference, signal),
    async describe(id, signal, options) {
      const path = `${containerPath(id)}/json${options?.withSize ? '?size=true' : ''}`;
      return (await api.call({ method: 'GET', path }, signal)).json;
    },
    list: (labels, signal) => list(api, labels, signal),
    exec: (container, script, asRoot) =>
      exec(api, container, { Cmd: ['/bin/sh', '-c', script], ...(asRoot && { User: '0:0' }) }),
    execPrivileged: (container, command) => exec(api, container, { Cmd: command, User: '0:0', Privileged: true }),
    start: async (verb, id, timeoutMs, signal) =>
      (await api.call({ method: 'POST', path: `${containerPath(id)}/${verb}` }, signal, timeoutMs)).complaint,
    rename: (container, name, signal) => rename(api, container, name, signal),
    remove: (containers, force, signal) => remove(api, containers, force, signal),
  };
}
