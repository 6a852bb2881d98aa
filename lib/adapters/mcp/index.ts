import type { McpServer } from '@modelcontextprotocol/server';
import type { Sandbox } from '../../index.js';
import { SandboxServer } from './server.js';

export interface McpServerOptions {
  /** A named shell, for servers that should share a directory and variables. By default each has its own. */
  shell?: string;
  /** How long a call may take before its command goes on as a job, or its wait is cut short. By default 50 s. */
  answerWithinMs?: number;
}

/** An MCP server whose tools work in `box`. When its connection ends, so do its commands and forwarded ports. */
export function createMcpServer(box: Sandbox, options?: McpServerOptions): McpServer {
  return new SandboxServer(box, options);
}
