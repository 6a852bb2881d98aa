// A helper among a sandbox's processes. Through the sandbox's init it sees all of its files, those on a tmpfs too, with
// the image's own tools and whoever owns them. It is more privileged than they are, so they can't look into it.
import type { Container, CopyJob } from '../../../contract/backend.js';
import { LABEL } from '../../../policy/identity.js';
import { quoteOnOneLine, toBytes } from '../../../shell/quoting.js';
import { GO_ON } from '../../../shell/scripts.generated.js';
import { within } from '../../../util/timing.js';
import type { Engine } from '../create.js';
import {
  ancestorsOf,
  countHoles,
  filtered,
  isDevice,
  isUnder,
  type Listing,
  listCommand,
  parseListing,
  TOP,
} from './listing.js';
import { type Anatomy, anatomyOf, type Part } from './parts.js';
import { type Ask, type SessionSetting, withSession } from './session.js';

const GO_ON_MS = 15_000;
/** On the container's own disk: what speaks of processes, and what is the engine's. */
const NOT_KEPT = ['./var/lib/sandkeeper/jobs', './run', './.dockerenv'];
const SHELL_STATE = new Set(['./shells', './login']);

/** One part as it is now. */
export interface View {
  root: string;
  listing: Listing;
  /** What is left out, with all that is in it. */
  skipped: Set<string>;
  /** The folders that hold any of that. */
  partial: Set<string>;
}

export interface Beside {
  ask: Ask;
  anatomy: Anatomy;
  /** Resolves to whether any process was moving. They go on when the task ends, or the host does. */
  holdStill(): Promise<boolean>;
  view(part: Part): Promise<View>;
  /** The image's own files. `meanwhile` is shell code that runs beside the listing, and has ended by the answer. */
  viewImage(meanwhile: string): Promise<View>;
}

async function mountsOf(ask: Ask, process: string): Promise<string[]> {
  const lines = (await ask(`cat /proc/${process}/mountinfo`)).split('\n');
  const unescaped = (path: string): string =>
    path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  return lines.flatMap((line) => line.split(' ')[4] ?? []).map(unescaped);
}

async function viewOf(ask: Ask, base: string, mounts: readonly string[], { kind, target }: Part): Promise<View> {
  const prefix = toBytes(target).replace(/\/?$/, '/');
  const within = mounts.filter((mount) => mount.startsWith(prefix) && mount !== prefix);
  const skipped = new Set([
    ...within.map((mount) => `./${mount.slice(prefix.length)}`),
    ...(kind === 'root' ? NOT_KEPT : []),
  ]);
  const all = parseListing(await ask(listCommand(base + prefix, skipped)));
  for (const entry of all.values()) if (isDevice(entry)) skipped.add(entry.path);
  const isKept = (path: string): boolean => kind !== 'shells' || path === TOP || isUnder(path, SHELL_STATE);
  const listing = filtered(all, (entry) => !isDevice(entry) && isKept(entry.path));
  return { root: base + prefix, listing, skipped, partial: ancestorsOf(skipped) };
}

async function goOn({ route }: Engine, container: Container): Promise<void> {
  const stream = await route.exec(container.id, GO_ON, false);
  for (const output of [stream.stdout, stream.stderr]) output.resume();
  await within(GO_ON_MS, stream.closed).finally(() => stream.kill());
}

export async function besideSandbox<T>(
  engine: Engine,
  job: CopyJob & { container: Container },
  folders: SessionSetting['folders'],
  signal: AbortSignal,
  task: (beside: Beside) => Promise<T>,
): Promise<T> {
  const { container, source } = job;
  const anatomy = await anatomyOf(engine, container, source, signal);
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
  let isHeld = false;
  try {
    return await withSession(engine, job, { image, flags, folders }, signal, async (ask) => {
      await ask(`is_sandbox ${quoteOnOneLine(signature)} || ! echo "a helper can't see the sandbox's files" >&2`);
      const mounts = await mountsOf(ask, '1');
      const keepsHoles = (await ask('cp --help 2>&1; true')).includes('--sparse');
      const letGo = async (): Promise<void> => {
        // A helper that is called off lets go as it ends.
        if (!signal.aborted) await ask('let_go');
        isHeld = false;
      };
      return task({
        ask,
        anatomy,
        async holdStill() {
          isHeld = true;
          return (await ask('hold_still')) !== '';
        },
        async view(part) {
          const view = await viewOf(ask, '/proc/1/root', mounts, part);
          if (!keepsHoles) countHoles(view.listing);
          return view;
        },
        async viewImage(meanwhile) {
          const askBoth: Ask = (code) =>
            ask(`{ ${meanwhile}; } >/dev/null 2>&1 & ${code}; listed=$?; wait; exit $listed`);
          return viewOf(askBoth, '', await mountsOf(ask, 'self'), { name: '', kind: 'root', target: '/' });
        },
      }).finally(letGo);
    });
  } finally {
    if (isHeld) await goOn(engine, container).catch(() => {});
  }
}
