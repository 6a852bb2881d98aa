// The service filesystem.Filesystem: spec/envd/filesystem/filesystem.proto in E2B's repository.
import { posix } from 'node:path';
import { Hono } from 'hono';
import * as z from 'zod';
import type { SandboxEnv } from '../http/app.js';
import { HttpError, hasCode } from '../http/failure.js';
import { Caller } from './caller.js';
import { unary } from './connect.js';
import { describe, entryInfo } from './entries.js';
import { watchRoutes } from './watching.js';

const path = z.string().default('');

const unlessMissing = (error: unknown): undefined => {
  if (!hasCode(error, 'not-found')) throw error;
};

function onPath<T extends { path: string }>(
  schema: z.ZodType<T>,
  serve: (caller: Caller, path: string, request: T) => Promise<object | undefined>,
) {
  return unary(schema, async (request, c) => {
    const caller = await Caller.of(c);
    return serve(caller, await caller.resolve(request.path), request);
  });
}

async function stat(caller: Caller, path: string): Promise<object> {
  const entry = await describe(caller, path).catch((error) => {
    // What would lie below a file does not exist either.
    throw hasCode(error, 'not-directory') ? new HttpError(404, error.message) : error;
  });
  return { entry };
}

async function makeDir(caller: Caller, path: string): Promise<object> {
  const { files } = caller.tenant.box;
  const found = await files.stat(path, { ...caller.as, details: true }).catch(unlessMissing);
  if ((found?.link ?? found)?.type === 'directory') throw new HttpError(409, `The folder ${path} exists already.`);
  await files.mkdir(path, caller.as);
  return stat(caller, path);
}

async function listDir({ tenant, as }: Caller, path: string, { depth }: { depth: number }): Promise<object> {
  const entries = await tenant.box.files.list(path, { ...as, depth: depth || 1, details: true });
  return { entries: entries.map((entry) => entryInfo(posix.join(path, entry.path), entry)) };
}

async function remove({ tenant, as }: Caller, path: string): Promise<undefined> {
  await tenant.box.files.remove(path, { ...as, recursive: true }).catch(unlessMissing);
}

export function filesystemRoutes(): Hono<SandboxEnv> {
  const app = new Hono<SandboxEnv>();
  const named = z.string().min(1);
  app.post('/Stat', onPath(z.object({ path }), stat));
  app.post('/MakeDir', onPath(z.object({ path }), makeDir));
  app.post('/ListDir', onPath(z.object({ path, depth: z.int().min(0).default(1) }), listDir));
  app.post('/Remove', onPath(z.object({ path: named }), remove));
  app.post(
    '/Move',
    unary(z.object({ source: named, destination: named }), async ({ source, destination }, c) => {
      const caller = await Caller.of(c);
      const [{ files }, from, to] = [
        caller.tenant.box,
        await caller.resolve(source),
        await caller.resolve(destination),
      ];
      await files.stat(from, caller.as);
      await files.mkdir(posix.dirname(to), caller.as);
      await files.move(from, to, caller.as);
      return stat(caller, to);
    }),
  );
  return app.route('/', watchRoutes());
}
