// A backend and a store for a hosted service, as someone else would write them. It is only compiled.
import {
  type Backend,
  type Capabilities,
  type Container,
  type CreateRequest,
  type DataLocation,
  type ExecStream,
  type IsolatingOption,
  type KeyRecord,
  type Labels,
  SandboxError,
  type Spec,
  type Store,
  type StoreContext,
  type StoreEntry,
  type TrashItem,
  type Unlock,
} from 'sandkeeper';

declare function ask<T>(verb: string, body: unknown, signal?: AbortSignal): Promise<T>;
declare function askSync(verb: string, body: unknown, timeoutMs: number): boolean;

const honours: IsolatingOption[] = ['network', 'publicNetwork', 'memoryMb'];

export class HostedBackend implements Backend {
  readonly name = 'hosted';
  readonly capabilities: Capabilities = {
    isolation: true,
    resume: true,
    execAsRoot: false,
    honours,
  };
  readonly settings = {};

  checkSpec({ memoryMb }: Spec): string[] {
    if (memoryMb > 8192) throw new SandboxError('UNSUPPORTED', 'The service has no machine that large.');
    return [];
  }
  createStore = (context: StoreContext): Store => hostedStore(context);
  list = (labels: Labels, signal: AbortSignal) => ask<Container[]>('list', labels, signal);
  find = (name: string, signal: AbortSignal) => ask<Container | undefined>('find', name, signal);
  create = (request: CreateRequest, signal: AbortSignal) => ask<Container | 'conflict'>('create', request, signal);
  exec = (name: string, script: string) => ask<ExecStream>('exec', { name, script });
  resume = ({ id }: Container, signal: AbortSignal) => ask<boolean>('resume', id, signal);
  remove = (containers: readonly Container[], force: boolean) =>
    ask<Map<string, string>>('remove', { containers, force });
  removeSync = (selectors: readonly Labels[], timeoutMs: number) => askSync('remove', selectors, timeoutMs);
}

function hostedStore({ profile, owner }: StoreContext): Store {
  return {
    identity: () => ({ scope: profile, salt: 'salt' }),
    tryLock: (id) => ask<Unlock | undefined>('lock', id),
    ownerState: (other) => ask('owner', other),
    read: (id) => ask<StoreEntry>('read', id),
    readAll: () => ask<StoreEntry[]>('read', undefined),
    write: (id, record: KeyRecord) => ask('write', { id, record }),
    forget: (id) => ask('forget', id),
    hold: (id) => ask('hold', { id, owner }),
    letGo: (id) => ask('let-go', { id, owner }),
    prepareData: (id) => ask<DataLocation>('prepare', id),
    trashData: (id) => ask('trash', id),
    deleteEmptyData: (id) => ask('delete-empty', id),
    restoreData: (item: TrashItem) => ask('restore', item),
    listTrash: () => ask<TrashItem[]>('trash', undefined),
    deleteTrash: (item) => ask('delete', item),
    sweepIfDue: (_, sweep) => sweep(),
    tidy: () => ask('tidy', undefined),
    close: (isClean) => ask('close', { owner, isClean }),
    closeSync: (isClean, resetIds, timeoutMs) => void askSync('close', { owner, isClean, resetIds }, timeoutMs),
  };
}
