// The service process.Process: spec/envd/process/process.proto in E2B's repository.
import type { Readable } from 'node:stream';
import { Hono } from 'hono';
import * as z from 'zod';
import type { Attachment, Sandbox, SharedExit } from '../../index.js';
import { onAbort } from '../../util/abort.js';
import { parseJson } from '../../util/json.js';
import { quote } from '../../util/quote.js';
import type { SandboxEnv } from '../http/app.js';
import { HttpError, hasCode } from '../http/failure.js';
import { Caller } from './caller.js';
import {
  type Call,
  clientStream,
  type Stream,
  serverStream,
  timedOut,
  timeoutOf,
  unary,
  whileAsked,
} from './connect.js';

const MAX_LABEL_BYTES = 16 * 1024;

const config = z.object({
  cmd: z.string().min(1),
  args: z.array(z.string()).default([]),
  envs: z.record(z.string(), z.string()).default({}),
  cwd: z.string().optional(),
});
const pty = z.object({ size: z.object({ cols: z.number(), rows: z.number() }) });
const tag = z.string().max(256).optional();
const selector = z.object({ pid: z.int().min(0).optional(), tag });
const input = z.object({ stdin: z.string().optional(), pty: z.string().optional() });
const signal = z.enum(['SIGNAL_SIGKILL', 'SIGNAL_SIGTERM']).or(z.literal([9, 15]));
const startRequest = z.object({ process: config, pty: pty.optional(), tag, stdin: z.boolean().default(true) });

/** What the sandbox keeps beside a process, so that any server can describe it. */
const label = z.object({ config, tag, hasTerminal: z.boolean() });

type Label = z.infer<typeof label>;
type Selector = z.infer<typeof selector>;

function encodeLabel(whole: Label): string {
  const { cmd, args } = whole.config;
  const short = { cmd: cmd.slice(0, 200), args: args.slice(0, 4).map((arg) => arg.slice(0, 400)) };
  const text = JSON.stringify(whole);
  return Buffer.byteLength(text) <= MAX_LABEL_BYTES ? text : JSON.stringify({ ...whole, config: short });
}

async function listOf(box: Sandbox): Promise<(Label & { pid: number })[]> {
  return (await box.shared.list()).flatMap(({ pid, label: text }) => {
    const { data } = label.safeParse(parseJson(text));
    return data ? [{ pid, ...data }] : [];
  });
}

async function find(box: Sandbox, wanted: Selector): Promise<Label & { pid: number }> {
  const isIt = ({ pid, tag }: Label & { pid: number }): boolean =>
    wanted.tag ? tag === wanted.tag : pid === wanted.pid;
  const found = (await listOf(box)).find(isIt);
  if (!found) throw new HttpError(404, 'There is no such process. It may have ended.');
  return found;
}

const pidOf = async (box: Sandbox, wanted: Selector): Promise<number> => wanted.pid ?? (await find(box, wanted)).pid;

/** Every shell of ours has read the login files already, and is bash wherever the image has it. */
function commandOf({ cmd, args }: z.infer<typeof config>): string {
  const [first, second, script] = args;
  if (cmd === '/bin/bash' && first === '-l' && second === '-c' && args.length === 3) return script ?? '';
  if (cmd === '/bin/bash' && args.join(' ') === '-i -l')
    return 'command -v bash >/dev/null && exec bash -i; exec sh -i';
  return `exec ${[cmd, ...args].map(quote).join(' ')}`;
}

function endOf({ outcome, exitCode, limit, refused = [] }: SharedExit): object {
  if (outcome === 'timeout') throw timedOut();
  if (outcome === 'interrupted') return { exitCode: -1, status: 'signal: killed', error: 'signal: killed' };
  if (exitCode === null) throw new HttpError(502, 'The connection to the sandbox ended while the process ran');
  const status = `exit status ${exitCode}`;
  const causes = [...(limit ? [`the sandbox hit its ${limit} limit`] : []), ...refused.map(({ reason }) => reason)];
  return { exitCode, exited: true, status, ...(exitCode !== 0 && { error: [status, ...causes].join('; ') }) };
}

/** A client that leaves takes nothing with it: the process goes on. */
async function relay(
  { pid, stdout, stderr, exited, detach }: Attachment,
  hasTerminal: boolean,
  stream: Stream,
): Promise<void> {
  const send = (event: object): Promise<void> => stream.send({ event });
  const pump = async (from: Readable, name: string): Promise<void> => {
    for await (const bytes of from) await send({ data: { [name]: bytes.toString('base64') } });
  };
  onAbort(stream.signal, detach);
  stream.keepAlive({ event: { keepalive: {} } });
  await send({ start: { pid } });
  await Promise.all([pump(stdout, hasTerminal ? 'pty' : 'stdout'), pump(stderr, 'stderr')]);
  stream.signal.throwIfAborted();
  await send({ end: endOf(await exited) });
}

async function folderOf(caller: Caller, cwd: string): Promise<string> {
  const path = await caller.resolve(cwd);
  await caller.tenant.box.files.stat(`${path}/.`, caller.as).catch((error) => {
    if (!hasCode(error, 'not-found') && !hasCode(error, 'not-directory')) throw error;
    throw new HttpError(400, `cwd '${path}' does not exist, or is not a folder.`);
  });
  return path;
}

const bytesOf = ({ stdin, pty }: z.infer<typeof input>): Buffer => Buffer.from(stdin ?? pty ?? '', 'base64');

const selection = z.object({ process: selector });
const inputEvent = z.object({ start: selection.optional(), data: z.object({ input }).optional() });

async function start(request: z.infer<typeof startRequest>, stream: Stream, c: Call): Promise<void> {
  const [caller, { tenant }, hasTerminal] = [await Caller.of(c), c.var, request.pty !== undefined];
  const { cwd, envs } = request.process;
  const options = {
    ...caller.as,
    cwd: cwd ? await folderOf(caller, cwd) : undefined,
    env: { ...tenant.variables, ...envs },
    pty: request.pty?.size,
    stdin: request.stdin,
    timeoutMs: timeoutOf(c),
    label: encodeLabel({ config: request.process, tag: request.tag, hasTerminal }),
  };
  await relay(
    await tenant.box.shared.start(commandOf(request.process), { ...options, shell: false }),
    hasTerminal,
    stream,
  );
}

async function connect(request: z.infer<typeof selection>, stream: Stream, { var: { tenant } }: Call): Promise<void> {
  const { pid, hasTerminal } = await find(tenant.box, request.process);
  await relay(await tenant.box.shared.attach(pid), hasTerminal, stream);
}

async function list(_: object, { var: { tenant } }: Call): Promise<object> {
  return { processes: (await listOf(tenant.box)).map(({ pid, config, tag }) => ({ pid, config, tag })) };
}

async function streamInput(events: AsyncIterable<z.infer<typeof inputEvent>>, c: Call): Promise<void> {
  const [{ tenant }, signal] = [c.var, whileAsked(c)];
  let pid: number | undefined;
  for await (const { start, data } of events) {
    if (start) ({ pid } = await find(tenant.box, start.process));
    if (pid === undefined) throw new HttpError(400, 'The first message must name the process.');
    if (data) await tenant.box.shared.write(pid, bytesOf(data.input), { signal });
  }
}

/** A call on one process, whose answer is empty. */
function onProcess<T extends { process: Selector }>(
  schema: z.ZodType<T>,
  serve: (shared: Sandbox['shared'], pid: number, request: T, c: Call) => Promise<void> | undefined,
) {
  return unary(schema, async (request, c) => {
    const pid = await pidOf(c.var.tenant.box, request.process);
    return void (await serve(c.var.tenant.box.shared, pid, request, c));
  });
}

const sendInput = onProcess(selection.extend({ input }), (shared, pid, request, c) =>
  shared.write(pid, bytesOf(request.input), { signal: whileAsked(c) }),
);
const closeStdin = onProcess(selection, (shared, pid, _, c) =>
  shared.write(pid, '', { end: true, signal: whileAsked(c) }),
);
const update = onProcess(selection.extend({ pty: pty.optional() }), (shared, pid, { pty }) =>
  pty ? shared.resize(pid, pty.size.cols, pty.size.rows) : undefined,
);
const sendSignal = onProcess(selection.extend({ signal }), (shared, pid, { signal }) =>
  shared.kill(pid, signal === 9 || signal === 'SIGNAL_SIGKILL' ? 'SIGKILL' : 'SIGTERM'),
);

export function processRoutes(): Hono<SandboxEnv> {
  return new Hono<SandboxEnv>()
    .post('/Start', serverStream(startRequest, start))
    .post('/Connect', serverStream(selection, connect))
    .post('/List', unary(z.object({}), list))
    .post('/SendInput', sendInput)
    .post('/StreamInput', clientStream(inputEvent, streamInput))
    .post('/CloseStdin', closeStdin)
    .post('/Update', update)
    .post('/SendSignal', sendSignal);
}
