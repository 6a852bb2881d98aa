import { pipeline } from 'node:stream';
import type { JSONRPCMessage } from '@modelcontextprotocol/server';
import type { Sandbox } from '../contract/api.js';
import { onAbort } from '../util/abort.js';
import { type Envelope, limitingLines } from './mcp-size-limit.js';
import { printWarning } from './output/print.js';

const TOO_LARGE = 'The message is over 10 MiB, and nothing was done. Send large data in several parts.';
const INVALID_REQUEST = -32600;

/** For a tool, a result: that reaches the model, where an error of the protocol may not. */
function refusalOf({ id, method }: Envelope): JSONRPCMessage | undefined {
  if ((typeof id !== 'string' && typeof id !== 'number') || method === undefined) return undefined;
  if (method !== 'tools/call') return { jsonrpc: '2.0', id, error: { code: INVALID_REQUEST, message: TOO_LARGE } };
  const result = { resultType: 'complete', content: [{ type: 'text', text: TOO_LARGE }], isError: true };
  return { jsonrpc: '2.0', id, result };
}

/** Resolves when the client has gone. */
export async function serve(box: Sandbox, stopped: AbortSignal): Promise<void> {
  const [{ createMcpServer }, { serveStdio, StdioServerTransport }] = await Promise.all([
    import('../adapters/mcp/index.js'),
    import('@modelcontextprotocol/server/stdio'),
  ]);
  const lines = limitingLines((envelope) => {
    const refusal = refusalOf(envelope);
    if (refusal) transport.send(refusal).catch(() => {});
    else printWarning(TOO_LARGE);
  });
  const transport = new StdioServerTransport(lines);
  // However stdin ends, `lines` closes, and the transport with it.
  pipeline(process.stdin, lines, () => {});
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
