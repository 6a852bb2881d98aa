import { Client } from '@modelcontextprotocol/client';
import { InMemoryTransport } from '@modelcontextprotocol/server';
import { expect, onTestFinished } from 'vitest';
import { createMcpServer } from '../../dist/adapters/mcp/index.js';

/** `call` gives a tool's text, after "error: " if the result is one. Anything but the protocol fails the test. */
export async function connectTo(transport) {
  const client = new Client({ name: 'tests', version: '1' });
  const faults = [];
  client.onerror = (error) => faults.push(error.message);
  await client.connect(transport);
  onTestFinished(async () => {
    await client.close();
    expect(faults).toEqual([]);
  });
  const call = async (name, input = {}, options = {}) => {
    const { content, isError } = await client.callTool({ name, arguments: input }, { timeout: 170_000, ...options });
    return `${isError ? 'error: ' : ''}${content[0].text ?? content[0].mimeType}`;
  };
  return { client, call };
}

/** The same, to a server in this process. */
export async function serving(box, options) {
  // The bundle has it built in.
  globalThis.PACKAGE_VERSION = '0.0.0';
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  await createMcpServer(box, options).connect(ours);
  return connectTo(theirs);
}
