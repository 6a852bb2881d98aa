import * as z from 'zod';
import { SandboxError } from '../../index.js';
import type { Connection } from './connection.js';
import type { AddTool } from './tool.js';

const SHORTEST_WAIT_MS = 200;

const port = z.int().min(1).max(65535).describe('The port in the sandbox');

/** The model chooses neither the host's address nor its port. */
export function addPortTools(addTool: AddTool, { box, forwards }: Connection): void {
  addTool('forward_port', {
    title: 'Forward a port',
    description:
      "Waits until a server in the sandbox listens on a port, and gives a URL that reaches it from the user's machine, " +
      'for their browser. Inside the sandbox, use localhost and the port itself.',
    inputSchema: z.object({
      port,
      wait_seconds: z.number().min(0).optional().describe('How long to wait for it; by default 30'),
    }),
    annotations: { destructiveHint: false, idempotentHint: true, openWorldHint: false },
    async run({ port, wait_seconds = 30 }, { signal, leftMs, pass }) {
      const timeoutMs = Math.max(Math.ceil(Math.min(wait_seconds * 1000, leftMs())), SHORTEST_WAIT_MS);
      // The call that starts the server may be the next one.
      pass();
      await box.ports.wait(port, { timeoutMs, signal }).catch((error) => {
        if (!(error instanceof SandboxError) || error.code !== 'PORT_ERROR') throw error;
        throw new Error(`${error.message} Start the server with start_job, and look at its job_output.`);
      });
      signal.throwIfAborted();
      return (await forwards.open(port)).url;
    },
  });

  addTool('close_port', {
    title: 'Stop forwarding a port',
    description: 'Undoes forward_port. The server keeps running.',
    inputSchema: z.object({ port }),
    annotations: { destructiveHint: false, idempotentHint: true, openWorldHint: false },
    run: async ({ port }) => `Port ${port} ${(await forwards.close(port)) ? 'is no longer' : 'was not'} forwarded.`,
  });
}
