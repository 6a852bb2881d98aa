import * as z from 'zod';
import type { CodeOutput, CodeResult } from '../../index.js';
import { Capture } from '../../link/capture.js';
import { notesOn } from '../common/endings.js';
import { imageFault, imageTypeOf } from '../common/images.js';
import { keepNews } from '../common/news.js';
import type { Connection } from './connection.js';
import { LongCommand, type Summary } from './long-command.js';
import { patiently, timeoutOf, timeoutSeconds } from './patience.js';
import { type AddTool, type Image, LARGEST_IMAGE, OUTPUT_LIMIT, type Reply } from './tool.js';

const MOST_IMAGES = 8;
const MOST_IMAGE_BYTES = 2 * LARGEST_IMAGE;
const RESTARTED = 'This is a new Python kernel: the variables of earlier cells are gone.';
const CUT = 'The middle of the output was cut. Print less, or write it to a file.';
const STATES = { finished: 'exited', timeout: 'killed', interrupted: 'killed', crashed: 'lost', lost: 'lost' } as const;

const imageIn = ({ png, jpeg }: CodeOutput): string | undefined => png ?? jpeg;

/** The text of rich content only names its class. */
function textOf(result: CodeOutput): string {
  const { text, markdown, latex, html, json } = result;
  if (imageIn(result)) return '';
  const content = markdown ?? latex ?? html ?? (json === undefined ? undefined : JSON.stringify(json));
  const shown = text === undefined || text.startsWith('<IPython.') ? (content ?? text) : text;
  return shown === undefined ? '' : `${shown}\n`;
}

function imagesOf(results: CodeOutput[]): { images: Image[]; notes: string[] } {
  const [images, faults] = [[] as Image[], new Set<string>()];
  let room = MOST_IMAGE_BYTES;
  for (const data of results.flatMap((result) => imageIn(result) ?? [])) {
    const bytes = Buffer.from(data, 'base64');
    const isOver = images.length === MOST_IMAGES || bytes.length > Math.min(room, LARGEST_IMAGE);
    const fault = isOver ? 'A cell can show 8, of 3 MiB each and 6 MiB in all.' : imageFault(bytes);
    if (fault) faults.add(`An image was left out. ${fault}`);
    else images.push({ data: bytes.toString('base64'), mimeType: imageTypeOf(bytes) ?? '' });
    if (!fault) room -= bytes.length;
  }
  return { images, notes: [...faults].slice(0, MOST_IMAGES) };
}

function notesOnCell({ outcome, error, limit, kernelRestarted, kernelEnded }: CodeResult): string[] {
  const ending =
    outcome === 'finished' ? kernelEnded && 'The kernel has exited, and its variables are gone.' : error?.message;
  const notes = [kernelRestarted && RESTARTED, ...notesOn({ outcome: 'exited', exitCode: null, limit }), ending];
  return notes.filter((note) => typeof note === 'string');
}

function asJob(result: CodeResult): Summary {
  const exitCode = result.outcome === 'finished' ? Number(result.error !== null) : null;
  const unseen = result.results.some(imageIn) ? ["A job can't show images. Display them again in a new cell."] : [];
  return { status: { state: STATES[result.outcome], exitCode }, notes: [...notesOnCell(result), ...unseen] };
}

function replyOf(result: CodeResult, output: Capture): Reply {
  const [text, { images, notes }] = [output.finish(true), imagesOf(result.results)];
  if (output.truncated || result.truncated) notes.push(CUT);
  notes.push(...notesOnCell(result));
  if (text === '' && images.length === 0 && !result.error) notes.push('The cell ran, and showed nothing.');
  return { text, images, notes, isError: result.error !== null };
}

export function addCodeTool(addTool: AddTool, connection: Connection): void {
  const { box, shell } = connection;
  addTool('run_code', {
    title: 'Run Python',
    description:
      'Runs a cell of Python in a Jupyter kernel in the sandbox, and gives what it prints, its last value and its plots. ' +
      "Variables and imports last between cells. The kernel starts in exec's directory, and does not follow a later cd. " +
      'The sandbox needs the package ipykernel. A cell that takes long goes on as a job.',
    inputSchema: z.object({
      code: z.string().describe('Python code'),
      context: z.string().optional().describe('A name for a separate set of variables'),
      timeout_seconds: timeoutSeconds.describe('When to interrupt it; the variables are kept'),
    }),
    async run({ code, context, timeout_seconds }, call) {
      const [timeoutMs, output] = [await timeoutOf(box, timeout_seconds), new Capture(OUTPUT_LIMIT)];
      const run = async (signal: AbortSignal, keep: (text: string) => void): Promise<CodeResult> => {
        const show = (text: string): void => {
          keep(text);
          call.onOutput(text);
          output.push(Buffer.from(text));
        };
        const listeners = { onStdout: show, onStderr: show, onResult: (result: CodeOutput) => show(textOf(result)) };
        const result = await box.runCode(code, { context, timeoutMs, signal, shell: shell.name, ...listeners });
        const { name, message, traceback } = result.error ?? {};
        if (traceback || (name && result.outcome === 'finished')) show(`${traceback || `${name}: ${message}`}\n`);
        return keepNews(box, result);
      };
      const running = new LongCommand(code, run, asJob);
      return patiently(connection, call, running, { timeoutMs, replyOf: (result) => replyOf(result, output) });
    },
  });
}
