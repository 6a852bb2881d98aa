import type { ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CodeError, CodeOutput, RunCodeOptions } from '../../index.js';
import { onAbort, withSignals } from '../../util/abort.js';
import { messageOf } from '../http/failure.js';
import type { Tenant } from '../sandboxes/tenant.js';

/** In ASCII, since the JavaScript SDK decodes each chunk by itself, and Python's splits lines at U+2028 too. */
function lineOf(message: object): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${JSON.stringify(message).replace(/[^ -~]/g, escaped)}\n`;
}

/** E2B gives the text of a string without its quotes. */
function resultOf({ isMain, other, text, ...formats }: CodeOutput): object {
  const unquoted = text?.replace(/^(['"])(.*)\1$/s, '$2');
  return { type: 'result', ...formats, text: unquoted, extra: other, is_main_result: isMain };
}

const errorOf = ({ name, message, traceback }: CodeError): object => ({
  type: 'error',
  name,
  value: message,
  traceback,
});

/** The SDKs keep the timeout themselves, and hang up at its end. That interrupts the cell. */
export function streamCell(
  tenant: Tenant,
  outgoing: ServerResponse,
  code: string,
  options: RunCodeOptions,
): Promise<void> {
  const send = (message: object): void => void (outgoing.destroyed || outgoing.write(lineOf(message)));
  const printer = (type: string) => (text: string) => send({ type, text, timestamp: Date.now() * 1e6 });
  const listeners = {
    onStdout: printer('stdout'),
    onStderr: printer('stderr'),
    onResult: (result: CodeOutput) => send(resultOf(result)),
  };
  return withSignals([tenant.signal], async (signal, abort) => {
    if (outgoing.closed) return;
    signal.throwIfAborted();
    outgoing.once('close', () => abort());
    const running = tenant.box.runCode(code, { ...options, ...listeners, signal, timeoutMs: Infinity });
    // A wrong argument is refused at once, while it can still have its status.
    await Promise.race([running, nextTurn()]);
    outgoing.writeHead(200, { 'content-type': 'application/x-ndjson', 'x-accel-buffering': 'no' }).flushHeaders();
    // From a broken connection, the SDKs go on to ask what has become of the sandbox.
    onAbort(signal, () => outgoing.writableEnded || outgoing.destroy());
    try {
      const { error, executionCount } = await running;
      if (executionCount !== null) send({ type: 'number_of_executions', execution_count: executionCount });
      if (error) send(errorOf(error));
    } catch (error) {
      send(errorOf({ name: 'SandboxError', message: messageOf(error), traceback: '' }));
    }
    send({ type: 'end_of_execution' });
    outgoing.end();
  });
}
