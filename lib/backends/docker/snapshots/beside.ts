// A helper among a sandbox's processes. Through the sandbox's init it sees all of its files, those on a tmpfs too,
// whoever owns them. It is more privileged than they are, so they can't look into it.
import type { Container, CopyJob } from '../../../contract/backend.js';
import type { Reply } from '../../../link/wire/reply.js';
import { LABEL } from '../../../policy/identity.js';
import { within } from '../../../util/timing.js';
import type { Engine } from '../engine.js';
import type { Anatomy } from './parts.js';
import { type Outcome, runSession, type Session } from './session.js';

const GO_ON_MS = 15_000;
/** Only the shell's builtins, since the sandbox's agent may be among what is stopped. */
const GO_ON = 'cd /proc && for pid in [0-9]*; do kill -CONT "$pid"; done';

async function goOn({ route }: Engine, container: Container): Promise<void> {
  const stream = await route.exec(container.id, GO_ON, false);
  for (const output of [stream.stdout, stream.stderr]) output.resume();
  await within(GO_ON_MS, stream.closed).finally(() => stream.kill());
}

/** The call holds the sandbox's processes still. They go on when it ends, or the host does. */
export async function besideSandbox(
  engine: Engine,
  job: CopyJob & { container: Container },
  anatomy: Anatomy,
  session: Session,
  signal: AbortSignal,
): Promise<Outcome> {
  const { container } = job;
  const [image, facts] = await Promise.all([
    engine.route.inspectImage(anatomy.imageId, signal),
    engine.route.facts(signal),
  ]);
  if (!image) throw new Error("its container's image has been removed from the engine");
  const flags = [
    ...['--cap-add=SYS_PTRACE', '--cap-add=KILL'],
    // Podman refuses to remove a container that another one names.
    facts.isPodman ? `--pid=ns:/proc/${anatomy.pid}/ns/pid` : `--pid=container:${container.id}`,
    ...(anatomy.hasOwnUsers ? [`--userns=container:${container.id}`] : []),
  ];
  const signature = `${container.labels[LABEL.format]}.${container.labels[LABEL.creation]}`;
  const request = { ...session.request, container: signature };
  let isHeld = false;
  const note = (said: Reply): void => {
    isHeld = said.isHeld === true;
  };
  try {
    return await runSession(engine, job, { ...session, request }, { image, flags, note }, signal);
  } finally {
    // A helper that is called off lets go as it ends. One that was killed has not.
    if (isHeld && !signal.aborted) await goOn(engine, container).catch(() => {});
  }
}
