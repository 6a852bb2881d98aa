// What E2B's code interpreter serves in each sandbox: template/server/main.py in e2b-dev/code-interpreter.
import { randomUUID } from 'node:crypto';
import { type Context, Hono } from 'hono';
import * as z from 'zod';
import type { CodeContext } from '../../index.js';
import { Caller } from '../envd/caller.js';
import { reply, type SandboxEnv, SENT } from '../http/app.js';
import { readJson } from '../http/body.js';
import { absent, asHttpError, HttpError, hasCode } from '../http/failure.js';
import { MAX_MESSAGE_BYTES } from '../limits.js';
import { streamCell } from './cell.js';

export const CODE_PORT = 49_999;

/** Every sandbox has it, as far as a client can tell. */
const DEFAULT = 'default';
/** As with the sandbox's commands, nothing carries over from a shell. */
const FRESH = { shell: false } as const;

type Call = Context<SandboxEnv>;

const contextRequest = z.object({ language: z.string().optional(), cwd: z.string().optional() });

const executeRequest = z.object({
  code: z.string(),
  context_id: z.string().optional(),
  language: z.string().optional(),
  env_vars: z.record(z.string(), z.string()).default({}),
});

function requirePython(language = ''): void {
  if (!['', 'python'].includes(language.trim().toLowerCase()))
    throw absent('cells in any language but Python', 'Use commands.run().');
}

const unknownContext = (id: string): HttpError => new HttpError(404, `The context ${id.slice(0, 64)} was not found.`);

const viewOf = ({ name, cwd }: CodeContext) => ({ id: name, language: 'python', cwd });

async function execute({ env, var: { tenant } }: Call): Promise<Response> {
  const request = await readJson(env.incoming, executeRequest, MAX_MESSAGE_BYTES);
  if (request.context_id && request.language) throw new HttpError(400, 'Give context_id or language, but not both.');
  requirePython(request.language);
  const context = request.context_id || DEFAULT;
  // Before the answer begins, since only its status can make an SDK raise an error.
  if (!(await tenant.box.codeContexts.list()).some(({ name }) => name === context)) {
    if (context !== DEFAULT) throw unknownContext(context);
    await tenant.box.codeContexts.create(DEFAULT, FRESH);
  }
  const options = { ...FRESH, context, env: { ...tenant.variables, ...request.env_vars } };
  await streamCell(tenant, env.outgoing, request.code, options);
  return SENT;
}

async function create(c: Call): Promise<Response> {
  const { language, cwd } = await readJson(c.env.incoming, contextRequest);
  requirePython(language);
  const [{ codeContexts }, name] = [c.var.tenant.box, randomUUID()];
  try {
    return reply(c, viewOf(await codeContexts.create(name, { ...FRESH, cwd: cwd || undefined })));
  } catch (error) {
    // Nobody has been told its id.
    await codeContexts.remove(name).catch(() => {});
    throw error;
  }
}

async function list(c: Call): Promise<Response> {
  const contexts = await c.var.tenant.box.codeContexts.list();
  if (!contexts.some(({ name }) => name === DEFAULT))
    contexts.push({ name: DEFAULT, cwd: await new Caller(c.var.tenant, undefined).resolve('.') });
  return reply(c, contexts.map(viewOf));
}

async function end(c: Call, action: 'restart' | 'remove', id: string): Promise<Response> {
  await c.var.tenant.box.codeContexts[action](id).catch((error) => {
    if (!hasCode(error, 'NOT_FOUND')) throw error;
    if (id !== DEFAULT) throw unknownContext(id);
  });
  return reply(c, null);
}

export function codeRoutes(): Hono<SandboxEnv> {
  const app = new Hono<SandboxEnv>();
  app.get('/health', (c) => reply(c, 'OK'));
  app.post('/execute', execute);
  app.get('/contexts', list).post('/contexts', create);
  app.post('/contexts/:id/restart', (c) => end(c, 'restart', c.req.param('id')));
  app.delete('/contexts/:id', (c) => end(c, 'remove', c.req.param('id')));
  return app.onError((error, { env }) => {
    // Of most failures, the JavaScript SDK shows only the status line.
    const { message } = asHttpError(error);
    env.outgoing.statusMessage = message.slice(0, 500).replace(/[^ -~]+/g, ' ');
    throw error;
  });
}
