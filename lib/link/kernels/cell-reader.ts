import type { CodeError, CodeOutput, RunCodeOptions } from '../../contract/code.js';
import { callListener } from '../../contract/events.js';
import { isRecord } from '../../options/schema.js';
import { parseJson } from '../../util/json.js';
import { Capture } from '../capture.js';
import { countIn, replyIn, textIn } from '../wire/reply.js';
import { FrameSplitter } from './frames.js';

const MIB = 1024 * 1024;
/** More than cell_output.py ever sends of one cell. */
const MOST_BYTES = 28 * MIB;
/** Parsed, JSON can take twenty times its size. */
const MOST_JSON_BYTES = 4 * MIB;
const MOST_ENDING_BYTES = MIB;
const MOST_RESULTS = 1000;
const MOST_OTHER_FORMATS = 32;
const MOST_ERROR_LENGTH = 32 * 1024;

const FIELDS = new Map<string, Exclude<keyof CodeOutput, 'isMain' | 'json' | 'other'>>([
  ['text/plain', 'text'],
  ['text/html', 'html'],
  ['text/markdown', 'markdown'],
  ['text/latex', 'latex'],
  ['image/svg+xml', 'svg'],
  ['application/javascript', 'javascript'],
  ['image/png', 'png'],
  ['image/jpeg', 'jpeg'],
  ['application/pdf', 'pdf'],
]);
const IN_BASE64 = ['png', 'jpeg', 'pdf'];

/** The tender's last word on a cell. */
export interface CellEnding {
  /** `exited`: the cell asked it to. `ended`: its job was. */
  kernel: 'alive' | 'exited' | 'ended' | 'dead';
  /** The dead kernel's exit code, or the negative number of its signal. */
  status: number | undefined;
  error: CodeError | null;
  /** It was sent an interrupt. */
  isCut: boolean;
}

function errorIn(error: unknown): CodeError | null {
  if (!isRecord(error)) return null;
  const text = (part: unknown): string => textIn(part, MOST_ERROR_LENGTH);
  return { name: text(error.name), message: text(error.message), traceback: text(error.traceback) };
}

/** Reads what the sandbox says of one cell, which may be anything. */
export class CellReader {
  readonly results: CodeOutput[] = [];
  readonly stdout: Capture;
  readonly stderr: Capture;
  hasBegun = false;
  isRestarted = false;
  isTruncated = false;
  count: number | null = null;
  ending: CellEnding | undefined;

  readonly #frames = new FrameSplitter(MOST_BYTES, (kind, payload) => this.#take(kind, payload));
  readonly #onResult: RunCodeOptions['onResult'];
  #formats: Omit<CodeOutput, 'isMain'> = {};
  #jsonRoom = MOST_JSON_BYTES;

  constructor({ onStdout, onStderr, onResult }: Pick<RunCodeOptions, 'onStdout' | 'onStderr' | 'onResult'>) {
    this.stdout = new Capture(2 * MOST_BYTES, onStdout);
    this.stderr = new Capture(2 * MOST_BYTES, onStderr);
    this.#onResult = onResult;
  }

  push(bytes: Buffer): void {
    this.#frames.push(bytes);
    this.isTruncated ||= this.#frames.isOverrun;
  }

  #take(kind: string, payload: Buffer): void {
    if (this.ending) return;
    this.hasBegun = true;
    if (kind === 'r') this.isRestarted = true;
    if (kind === 'n') this.count = countIn(Number(payload.toString('latin1', 0, 16)));
    if (kind === 'o') this.stdout.push(payload);
    if (kind === 'e') this.stderr.push(payload);
    if (kind === 'f') this.#addFormat(payload);
    if (kind === 'm' || kind === 'd') this.#addResult(kind === 'm');
    if (kind === 'z') this.#end(payload);
  }

  #addFormat(payload: Buffer): void {
    const [line, type] = /^([\w.+-]+\/[\w.+-]+)\n/.exec(payload.toString('latin1', 0, 256)) ?? [];
    if (!line || !type) return;
    const [formats, data, field] = [this.#formats, payload.subarray(line.length), FIELDS.get(type)];
    const isJson = type.endsWith('json');
    if (isJson && data.length > this.#jsonRoom) {
      this.isTruncated = true;
    } else if (field) {
      formats[field] = IN_BASE64.includes(field) ? data.toString().trim() : data.toString();
    } else {
      if (isJson) this.#jsonRoom -= data.length;
      const value = isJson ? parseJson(data.toString()) : data.toString();
      if (type === 'application/json') formats.json = value;
      else if (Object.keys(formats.other ?? {}).length < MOST_OTHER_FORMATS)
        formats.other = { ...formats.other, [type]: value };
    }
  }

  #addResult(isMain: boolean): void {
    const result = { isMain, ...this.#formats };
    this.#formats = {};
    if (this.results.length === MOST_RESULTS) {
      this.isTruncated = true;
      return;
    }
    this.results.push(result);
    callListener(this.#onResult, result);
  }

  #end(payload: Buffer): void {
    const said = replyIn(parseJson(payload.toString('utf8', 0, MOST_ENDING_BYTES)));
    const { kernel, status } = said;
    this.isTruncated ||= said.isTruncated === true;
    this.ending = {
      kernel: kernel === 'alive' || kernel === 'exited' || kernel === 'ended' ? kernel : 'dead',
      status: Number.isSafeInteger(status) ? Number(status) : undefined,
      error: errorIn(said.error),
      isCut: said.isCut === true,
    };
  }
}
