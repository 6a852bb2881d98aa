import type { CopyJob } from '../../../contract/backend.js';
import type { Reply } from '../../../link/wire/reply.js';
import { DEFAULT_SPEC } from '../../../options/sandbox.js';
import { HelperFailure, runHelper } from '../contents/helper.js';
import type { Engine } from '../engine.js';
import type { Image } from '../images.js';
import { mountArg } from '../mount-args.js';

const SESSION_MS = 30 * 60_000;
/** The listings of about two million files. */
const MOST_TEXT_BYTES = 320 * 1024 * 1024;

/** Where a helper sees the host's folders. */
export const MOUNTED = '/.sandkeeper-copier';

/** Byte strings that are too long for a request or a result: a listing for each part, and REMOVED. */
export type Texts = Record<string, string>;
/** The paths that the sandbox has deleted of the image, each with END after it. */
export const REMOVED = '/removed';
export const END = '//\n';

export interface Session {
  call: string;
  request: object;
  texts?: Texts;
  /** By their names under MOUNTED. */
  folders: readonly { name: string; path: string; readOnly: boolean }[];
}

export interface Outcome {
  reply: Reply;
  texts: Texts;
}

function explain(error: unknown): never {
  if (!(error instanceof HelperFailure)) throw error;
  if (error.kind === 'ended') throw new Error(`its helper container ended (${error.message || 'killed'})`);
  // A failure holds names that the sandbox chose.
  throw new Error(error.kind === 'failed' ? JSON.stringify(error.message) : error.message);
}

/** Makes one call in a helper container, and resolves once that is gone. */
export async function runSession(
  engine: Engine,
  { scope, spec, agentFolder }: CopyJob,
  { call, request, texts = {}, folders }: Session,
  { image, flags, note }: { image: Image; flags: readonly string[]; note?: (note: Reply) => void },
  signal: AbortSignal,
): Promise<Outcome> {
  const { route, settings } = engine;
  const facts = await route.facts(signal);
  const mounts = folders.map(({ name, path, readOnly }) =>
    mountArg({ type: 'bind', source: path, target: `${MOUNTED}/${name}`, readOnly, relabel: true }, settings, facts),
  );
  // What it puts in a tmpfs counts as its own memory.
  const memoryMb = spec.memoryMb && Math.max(spec.memoryMb, DEFAULT_SPEC.memoryMb);
  const fields = Object.entries(texts).map(([name, text]) => `${name}\0${text}\0`);
  let answer = '';
  const output = (bytes: Buffer): void => {
    answer += bytes.toString('latin1');
    if (answer.length > MOST_TEXT_BYTES) throw new Error('it has more than about two million files');
  };
  const [input, listener] = [Buffer.from(fields.join(''), 'latin1'), { output, ...(note && { note }) }];
  const task = { call, request, input, listener, args: [...flags, ...mounts], timeoutMs: SESSION_MS };
  const setting = { settings, facts, image, scope, memoryMb, agentFolder };
  const reply = await runHelper(engine, setting, task, signal).catch(explain);
  const pairs = [...answer.matchAll(/([^\0]*)\0([^\0]*)\0/gy)].map(([, name, text]) => [name, text]);
  return { reply, texts: Object.fromEntries(pairs) };
}
