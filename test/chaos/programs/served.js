// Sandboxes that are reached through `serve()`, as E2B's SDKs reach them. Each server lasts for one task.
import { SandboxError } from '../../../dist/index.js';
import { supervisorOptions } from './orders.js';

const API_KEY = 'the-key-of-the-chaos-run';
const FILE = '/files?path=/workspace/served';

async function withServer(task) {
  const { serve } = await import('../../../dist/serve/index.js');
  const server = await serve({ ...supervisorOptions(), pool: { size: 0 }, apiKey: API_KEY, port: 0 });
  async function ask(path, { method = 'GET', headers = { 'x-api-key': API_KEY }, body } = {}) {
    const response = await fetch(server.url + path, { method, headers, body });
    return { status: response.status, text: await response.text() };
  }
  return task(ask).finally(() => server.close());
}

const post = (body) => ({ method: 'POST', body: JSON.stringify(body) });

const inside = ({ sandboxID, envdAccessToken }) => ({
  'e2b-sandbox-id': sandboxID,
  'e2b-sandbox-port': '49983',
  'x-access-token': envdAccessToken,
  'content-type': 'application/octet-stream',
});

function bodyOf({ status, text }) {
  if (status >= 300) throw new SandboxError('ENGINE_UNAVAILABLE', `The server answered ${status}: ${text}`);
  return text && JSON.parse(text);
}

/** Makes a sandbox that holds the call's id, and tries its file with a wrong token. */
export const createServed = (id, timeout) =>
  withServer(async (ask) => {
    try {
      const sandbox = bodyOf(await ask('/sandboxes', post({ templateID: 'base', timeout, metadata: { id } })));
      bodyOf(await ask(FILE, { method: 'POST', headers: inside(sandbox), body: id }));
      const { text } = await ask(FILE, { headers: inside({ ...sandbox, envdAccessToken: 'wrong' }) });
      return { timeout, isOpenToAll: text === id };
    } catch (error) {
      // This host may be out of descriptors.
      if (error.message === 'fetch failed') return false;
      throw error;
    }
  });

/** Kills every sandbox, and gives what each one's file held, by the id of the call that made it. */
export const takeServed = () =>
  withServer(async (ask) => {
    const held = {};
    const firstPage = async () => bodyOf(await ask('/v2/sandboxes'));
    for (let page = await firstPage(); page.length > 0; page = await firstPage())
      for (const { sandboxID, metadata } of page) {
        const sandbox = bodyOf(await ask(`/sandboxes/${sandboxID}/connect`, post({ timeout: 3600 })));
        held[metadata.id] = (await ask(FILE, { headers: inside(sandbox) })).text;
        bodyOf(await ask(`/sandboxes/${sandboxID}`, { method: 'DELETE' }));
      }
    return held;
  });
