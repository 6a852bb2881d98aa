import type {
  CallToolResult,
  McpServer,
  RegisteredTool,
  ServerContext,
  ToolAnnotations,
} from '@modelcontextprotocol/server';
import type * as z from 'zod';
import { messageOf } from '../../contract/errors.js';
import { contained } from '../../util/contain.js';
import { withNotes } from '../common/endings.js';
import { takeNews } from '../common/news.js';
import { type Arguments, lenient } from './arguments.js';
import type { Connection } from './connection.js';
import type { Turn } from './turns.js';

/** Of one result. Clients cut or refuse what is much longer, and it all costs the model's attention. */
export const OUTPUT_LIMIT = 32 * 1024;
/** In base64, this is within what model providers take. */
export const LARGEST_IMAGE = 3 * 1024 * 1024;

const PROGRESS_EVERY_MS = 2000;
const PROGRESS_LENGTH = 200;

export interface Image {
  data: string;
  mimeType: string;
}

export interface Reply {
  text?: string;
  images?: Image[];
  notes?: string[];
  isError?: boolean;
}

export interface Call {
  /** Aborts when the client cancels the call, or goes away. */
  signal: AbortSignal;
  /** Output, whose last line becomes the progress message. */
  onOutput(text: string): void;
}

export interface Tool<Input extends z.ZodObject> {
  title: string;
  description: string;
  inputSchema: Input;
  annotations?: ToolAnnotations;
  /** What it throws reaches the model as an error result. */
  run(input: z.output<Input>, call: Call & Turn): Promise<string | Reply>;
}

export type AddTool = <Input extends z.ZodObject>(name: string, tool: Tool<Input>) => RegisteredTool;

export const READ_ONLY: ToolAnnotations = { readOnlyHint: true, openWorldHint: false };

function resultOf({ text = '', images = [], notes = [], isError = false }: Reply, news: string[]): CallToolResult {
  const words = { type: 'text' as const, text: withNotes(text, [...news, ...notes]) };
  const shown = images.map((image) => ({ type: 'image' as const, ...image }));
  return { content: [...shown, ...(words.text || shown.length === 0 ? [words] : [])], isError };
}

/** Progress goes out even while nothing is printed, as during a pull: it holds off some clients' timeouts. */
async function withProgress<T>({ mcpReq }: ServerContext, task: (call: Call) => Promise<T>): Promise<T> {
  const progressToken = mcpReq._meta?.progressToken;
  let progress = 0;
  let latest = '';
  const report = (): unknown => {
    progress += PROGRESS_EVERY_MS / 1000;
    const message =
      latest
        .trimEnd()
        .split(/[\r\n]/)
        .at(-1) || 'Working';
    return mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress, message } });
  };
  const timer = progressToken === undefined ? undefined : setInterval(contained(report), PROGRESS_EVERY_MS).unref();
  const onOutput = (text: string): void => {
    latest = (latest + text).slice(-PROGRESS_LENGTH);
  };
  try {
    return await task({ signal: mcpReq.signal, onOutput });
  } finally {
    clearInterval(timer);
  }
}

export function toolAdder(server: McpServer, { box, shell, turns }: Connection): AddTool {
  return (name, { run, ...definition }) => {
    const inputSchema = lenient(definition.inputSchema, definition.annotations?.readOnlyHint === true);
    return server.registerTool(name, { ...definition, inputSchema }, (given, context) => {
      const { input, notes } = given as Arguments<Parameters<typeof run>[0]>;
      return withProgress(context, (call) =>
        turns.take(call.signal, async (turn) => {
          const reply = await run(input, { ...call, ...turn }).catch((error) => ({
            text: messageOf(error),
            isError: true,
          }));
          // The result of a cancelled call is never sent.
          const news = call.signal.aborted ? [] : [...takeNews(box), ...shell.takeNotes(), ...notes];
          return resultOf(typeof reply === 'string' ? { text: reply } : reply, news);
        }),
      );
    });
  };
}
