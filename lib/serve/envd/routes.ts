// What E2B's program in each sandbox, envd, serves.
import { Hono } from 'hono';
import type { SandboxEnv } from '../http/app.js';
import { absent } from '../http/failure.js';
import { filesystemRoutes } from './filesystem.js';
import { processRoutes } from './processes.js';
import { download, upload } from './transfers.js';

export function envdRoutes(): Hono<SandboxEnv> {
  const app = new Hono<SandboxEnv>();
  app.get('/health', (c) => c.body(null, 204));
  app.get('/envs', (c) => c.json(c.var.tenant.variables));
  app.get('/files', download).post('/files', upload);
  app.route('/process.Process', processRoutes());
  app.route('/filesystem.Filesystem', filesystemRoutes());
  app.on(['GET', 'POST'], ['/metrics', '/init', '/files/compose'], ({ req }) =>
    Promise.reject(absent(`envd's ${req.path}`)),
  );
  return app;
}
