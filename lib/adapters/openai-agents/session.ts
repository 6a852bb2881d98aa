import { posix } from 'node:path';
import { UserError } from '@openai/agents-core';
import {
  type Manifest,
  recordExposedPortEndpoint,
  type SandboxSession,
  SandboxWorkspaceReadNotFoundError,
  WorkspacePathPolicy,
} from '@openai/agents-core/sandbox';
import { imageOutputFromBytes, MAX_VIEW_IMAGE_BYTES, mergeManifestDelta } from '@openai/agents-core/sandbox/internal';
import type { Sandbox } from '../../index.js';
import { readStart, statTarget, unlessMissing } from '../common/files.js';
import { Forwards } from '../common/forwards.js';
import { imageFault } from '../common/images.js';
import { hintAtName } from '../common/names.js';
import { Order } from '../common/order.js';
import { editorFor } from './editor.js';
import { applyEntries, checkManifest, refuseRunAs, withChanges } from './manifest.js';
import { Processes } from './processes.js';

const ENTRY_TYPES = { file: 'file', directory: 'dir', symlink: 'other', other: 'other' } as const;

/** Of an error in view_image, the framework shows the model only the name. */
const spelledOut = (error: Error): Error => Object.assign(error, { name: error.message });

export async function openSession(box: Sandbox, manifest: Manifest): Promise<SandboxSession> {
  const state = { manifest, environment: await manifest.resolveEnvironment() };
  await box.files.mkdir(manifest.root);
  await applyEntries(box, manifest);

  const processes = new Processes(box);
  const order = new Order();
  const forwards = new Forwards(box);
  const resolve = (path: string | undefined, runAs: string | undefined, forWrite = false): string => {
    refuseRunAs(runAs);
    return new WorkspacePathPolicy(state.manifest).resolve(path, { forWrite }).path;
  };
  /** The framework's skills and memory know a missing file by this error. */
  const found = <T>(path: string, runAs: string | undefined, task: (file: string) => Promise<T>): Promise<T> =>
    order.inTurn(async () => {
      const file = resolve(path, runAs);
      const result = await unlessMissing(task(file));
      if (result !== null) return result;
      throw new SandboxWorkspaceReadNotFoundError(`${path} does not exist.${await hintAtName(box, file)}`, { path });
    });
  const stat = (path: string, runAs: string | undefined) =>
    order.inTurn(() => unlessMissing(statTarget(box, resolve(path, runAs))));
  const applyManifest = async (more: Manifest, runAs?: string): Promise<void> => {
    refuseRunAs(runAs);
    checkManifest(more);
    const merged = mergeManifestDelta(state.manifest, more);
    await applyEntries(box, withChanges(merged, { root: manifest.root, entries: more.entries }));
    state.manifest = withChanges(merged, { root: manifest.root });
    Object.assign(state.environment, await more.resolveEnvironment());
  };

  return {
    state,
    supportsPty: () => true,
    async execCommand(args) {
      await order.afterFileCalls();
      return processes.start(args, resolve(args.workdir, args.runAs), state.environment);
    },
    writeStdin: (args) => order.afterFileCalls().then(() => processes.write(args)),
    createEditor: (runAs) => editorFor(box, order, (path) => resolve(path, runAs, true)),

    readFile: ({ path, runAs, maxBytes }) =>
      found(path, runAs, (file) => (maxBytes === undefined ? box.readFile(file) : readStart(box, file, maxBytes))),
    async viewImage({ path, runAs }) {
      const reading = found(path, runAs, (file) => readStart(box, file, MAX_VIEW_IMAGE_BYTES + 1));
      const bytes = await reading.catch((error) => Promise.reject(spelledOut(error)));
      const [image, fault] = [imageOutputFromBytes(path, bytes), imageFault(bytes)];
      if (fault) throw spelledOut(new UserError(fault));
      return image;
    },
    async listDir({ path, runAs }) {
      const folder = resolve(path, runAs);
      const shown = posix.relative(manifest.root, folder).replace(/^\.\.(\/.*)?$/s, () => folder);
      const entries = await found(path, runAs, () => box.files.list(folder, { depth: 1 }));
      return entries.map(({ path: name, type }) => ({ name, path: posix.join(shown, name), type: ENTRY_TYPES[type] }));
    },
    pathExists: async (path, runAs) => (await stat(path, runAs)) !== null,
    directoryExists: async (path, runAs) => (await stat(path, runAs))?.type === 'directory',

    applyManifest,
    materializeEntry: ({ path, entry, runAs }) =>
      applyManifest(withChanges(state.manifest, { entries: { [path]: entry }, environment: {} }), runAs),

    async resolveExposedPort(port) {
      const forward = await forwards.open(port);
      return recordExposedPortEndpoint(state, { host: '127.0.0.1', port: forward.port, tls: false }, port);
    },

    /** A run is a turn: the sandbox's `lifetime` says whether its container outlives it. */
    async close() {
      await Promise.all([processes.killAll(), forwards.closeAll()]);
      await box.endTurn();
    },
  };
}
