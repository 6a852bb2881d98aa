import type { Sandbox } from '../contract/api.js';
import { onAbort } from '../util/abort.js';
import { printWarning } from './output/print.js';

/** Resolves when the client has gone. */
export async function serve(box: Sandbox, stopped: AbortSignal): Promise<void> {
  const [{ createMcpServer }, { serveStdio, StdioServerTransport }] = await Promise.all([
    import('../adapters/mcp/index.js'),
    import('@modelcontextprotocol/server/stdio'),
  ]);
  const transport = new StdioServerTransport();
  const connection = serveStdio(() => createMcpServer(box), {
    transport,
    onerror: (error) => printWarning(error.message),
  });
  await new Promise<void>((resolve) => {
    const { onclose } = transport;
    transport.onclose = () => resolve(onclose?.());
    onAbort(stopped, resolve);
  });
  await connection.close();
  process.stdin.destroy();
}
