import { parentPort } from 'node:worker_threads';
import { sharedController } from '../../util/abort.js';
import type { Answer, Question, Request } from './messages.js';
import type { HostedSettings } from './options.js';
import type { Provider } from './provider.js';
import { Recent } from './recent.js';
import { CALLS, explain, type Scene } from './service.js';

/** The whole work of an SDK's thread. */
export function serve<S extends HostedSettings>(service: string, connect: (settings: S) => Provider): void {
  const providers = new Map<string, Provider>();
  const running = new Map<number, AbortController>();
  const recent = new Recent();

  async function answer({ id, name, args, settings, folder }: Question): Promise<Answer> {
    const [controller, key] = [sharedController(), JSON.stringify(settings)];
    let provider = providers.get(key);
    running.set(id, controller);
    try {
      provider ??= connect(settings as S);
      providers.set(key, provider);
      recent.watch(folder);
      const call = CALLS[name] as (scene: Scene, ...args: unknown[]) => Promise<unknown>;
      return {
        id,
        value: await call({ service, provider, settings, recent, folder, signal: controller.signal }, ...args),
      };
    } catch (error) {
      const { code, message } = explain(error, provider?.secrets ?? []);
      return { id, code, message };
    } finally {
      running.delete(id);
    }
  }

  // An SDK's stray rejection, about one stream, must not end all the others.
  process.on('unhandledRejection', () => {});
  parentPort?.on('message', async (request: Request) => {
    if ('abort' in request) return running.get(request.abort)?.abort();
    const answered = await answer(request);
    if (!request.flag) return parentPort?.postMessage(answered);
    Atomics.store(request.flag, 0, 'value' in answered && answered.value === true ? 1 : 2);
    Atomics.notify(request.flag, 0);
  });
}
