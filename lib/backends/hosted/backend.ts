import { once } from 'node:events';
import { join } from 'node:path';
import type { Backend, Container, ContainerAnatomy, Diagnosis, ExecStream } from '../../contract/backend.js';
import { messageOf, SandboxError } from '../../contract/errors.js';
import type { Spec } from '../../contract/spec.js';
import type { Store } from '../../contract/store.js';
import { pendingStream } from '../../host/pending-stream.js';
import { invalid } from '../../options/schema.js';
import { failure } from '../../policy/diagnosis.js';
import { LABEL, workspaceOf } from '../../policy/identity.js';
import { onAbort } from '../../util/abort.js';
import { create, type IsAlive } from './create.js';
import type { Call, Caller } from './messages.js';
import type { HostedSettings } from './options.js';
import { FOLDERS } from './programs.js';
import { HostedStore } from './store.js';
import type { SdkThread } from './thread.js';

export interface Hosting {
  name: string;
  thread: SdkThread;
  canResume: boolean;
  settings: HostedSettings;
  /** For `Backend.settings`. */
  fixed: Backend['settings'];
  /** The options that only this service can't honour. */
  refuses?(spec: Spec): Record<string, boolean>;
}

function checkSpec({ name, refuses }: Hosting, spec: Spec): string[] {
  // It goes into a Dockerfile.
  if (!/^\w[\w./:@-]*$/.test(spec.image)) throw invalid(`${JSON.stringify(spec.image)} is not the name of an image.`);
  const asked = {
    'entrypoint: "image"': spec.entrypoint === 'image',
    [`pull: "${spec.pull}"`]: spec.pull !== 'missing',
    ...refuses?.(spec),
  };
  const refused = Object.keys(asked).filter((option) => asked[option]);
  if (refused.length === 0) return [];
  throw new SandboxError(
    'UNSUPPORTED',
    `The ${name} backend can't honour ${refused.join(', ')}. Drop that, or use docker().`,
  );
}

function exec(call: Call, stream: number, name: string, script: string): ExecStream {
  return pendingStream(async ({ stdin, stdout, stderr, finish }, killed) => {
    const close = (): void => void call('close', [stream]).catch(() => {});
    const send = async (): Promise<void> => {
      // A view would take all of its buffer to the other thread.
      for await (const bytes of stdin.iterator({ destroyOnReturn: false }))
        await call('write', [stream, new Uint8Array(bytes)]);
      await call('write', [stream, undefined]);
    };
    const receive = async (): Promise<void> => {
      for (let printed = await call('read', [stream]); printed.length > 0; printed = await call('read', [stream])) {
        for (const { isError, bytes } of printed) {
          const output = isError ? stderr : stdout;
          if (!output.write(bytes)) await once(output, 'drain', { signal: killed });
        }
      }
    };
    await call('open', [stream, name, script]);
    onAbort(killed, close);
    send().catch(() => {});
    receive()
      .then(
        () => finish(),
        (error) => finish(messageOf(error)),
      )
      .finally(close);
    return () => {};
  });
}

async function anatomyOf(call: Call, container: Container, signal: AbortSignal): Promise<ContainerAnatomy> {
  const kind = workspaceOf(container);
  const [createdAt, pinned] = await Promise.all([
    call('createdAt', [container.id], signal),
    kind === 'disk' ? call('pinnedWorkdir', [container.name], signal) : undefined,
  ]);
  const folders = [...FOLDERS, ...(pinned ? [{ target: pinned }] : [])].map(({ target }) => ({ kind, target }));
  // A snapshot skips the mounts within a pinned folder, though the key's storage has their files.
  return { imageId: container.labels[LABEL.image] ?? '', createdAt, folders, mounted: [], hidesFiles: Boolean(pinned) };
}

async function diagnose(call: Call, name: string, signal: AbortSignal): Promise<Diagnosis[]> {
  try {
    await call('list', [{ [LABEL.scope]: 'none' }], signal);
  } catch (error) {
    return [failure('engine', error)];
  }
  return [
    { check: 'engine', status: 'ok', detail: `${name} takes the account's key` },
    { check: 'limits', status: 'ok', detail: `${name} has no limit on processes, so the agent watches pids` },
  ];
}

/** All of a hosted backend that runs in the host's own thread. */
export function hostedBackend(hosting: Hosting): Backend {
  const { name, thread, settings } = hosting;
  const caller: Caller = { settings, folder: undefined };
  const call: Call = (...args) => thread.call(caller, ...args);
  // Supervisors of several profiles may share a backend, and each store knows only its own owners.
  const stores = new Map<string, Store>();
  const isAlive: IsAlive = async (owner, signal) =>
    (await Promise.all([...stores.values()].map((store) => store.ownerState(owner, signal)))).includes('alive');
  return {
    name,
    capabilities: {
      ...{ isolation: true, resume: hosting.canResume, execAsRoot: false, reconnectMs: settings.reconnectMs },
      honours: ['network', 'networkRules', 'cpus', 'memoryMb', 'pids'],
    },
    settings: hosting.fixed,
    checkSpec: (spec) => checkSpec(hosting, spec),
    createStore(context) {
      // A folder of its own, so that no other backend's sweep can take a key's data for empty, or forget its storage.
      const stateDir = join(context.stateDir, 'hosted', name);
      caller.folder = join(stateDir, 'recent');
      const store = new HostedStore({ ...context, stateDir }, (storage, signal) => call('erase', [storage], signal));
      stores.set(join(stateDir, context.profile), store);
      return store;
    },
    list: (labels, signal) => call('list', [labels], signal),
    find: (wanted, signal) => call('find', [wanted], signal),
    create: (request, signal) => create(call, isAlive, request, signal),
    exec: async (container, script) => exec(call, thread.newId(), container, script),
    resume: ({ id }, signal) => call('resume', [id], signal),
    remove: (containers, force, signal) => call('remove', [containers, force], signal),
    removeSync: (selectors, timeoutMs) =>
      selectors.length === 0 || thread.callSync(caller, 'removeMatching', [selectors], timeoutMs),
    snapshots: { anatomyOf: (container, signal) => anatomyOf(call, container, signal) },
    diagnose: (signal) => diagnose(call, name, signal),
  };
}
