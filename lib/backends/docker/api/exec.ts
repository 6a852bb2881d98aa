import type { Socket } from 'node:net';
import type { ExecStream } from '../../../contract/backend.js';
import { messageOf } from '../../../contract/errors.js';
import { requireDescriptors } from '../../../host/shortage.js';
import { DESCRIPTORS_LEFT_BY_STREAMS } from '../../../host/subprocess.js';
import { isRecord } from '../../../options/schema.js';
import { parseJson } from '../../../util/json.js';
import { complaintIn, containerPath, type EngineApi } from './engine-api.js';
import { type Answer, connect } from './http.js';
import { SocketStream } from './socket-stream.js';

/** Leaves room to start a client as well: it is the last resort at exit. */
const DESCRIPTORS_LEFT = 2 * DESCRIPTORS_LEFT_BY_STREAMS;

/**
 * Podman watches stdin for its detach keys even without a terminal, and over the API none means its default ones.
 * They count only if each byte comes in a read of its own, so nothing that we write can match these.
 */
const DETACH_KEYS = Array(8).fill('ctrl-\\,ctrl-^,ctrl-],ctrl-_').join(',');

interface Process {
  Cmd: readonly string[];
  User?: string;
  Privileged?: boolean;
}

const refusal = (answer: Answer): Error => new Error(`Error response from daemon: ${complaintIn(answer)}`);

async function start(api: EngineApi, stream: SocketStream, first: Socket, path: string, body: object): Promise<void> {
  const created = await api.sendOn(stream.use(first), { method: 'POST', path, body });
  const json = parseJson(created.body);
  if (created.status !== 201 || !isRecord(json) || typeof json.Id !== 'string') throw refusal(created);
  const socket = stream.use(await connect(api.socket));
  const started = await api.sendOn(socket, {
    method: 'POST',
    path: `/exec/${encodeURIComponent(json.Id)}/start`,
    body: { Detach: false, Tty: false },
    upgrade: true,
  });
  if (started.status !== 101) throw refusal(started);
  stream.open(socket);
}

/** Waits for no answer of the engine's: the caller has the deadline, and needs the stream in order to give up. */
export async function exec(api: EngineApi, container: string, process: Process): Promise<ExecStream> {
  requireDescriptors(DESCRIPTORS_LEFT + 1);
  const socket = await connect(api.socket);
  const stream = new SocketStream();
  const body = {
    ...process,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    DetachKeys: DETACH_KEYS,
    // A command may have deleted the image's directory, and exec fails without it.
    WorkingDir: '/',
  };
  start(api, stream, socket, `${containerPath(container)}/exec`, body).catch((error) => stream.end(messageOf(error)));
  return stream;
}
