import { registerSandboxBackend } from 'openclaw/plugin-sdk/sandbox';
import { resolveStateDir } from 'openclaw/plugin-sdk/state-paths';
import { BACKEND_ID, Sandboxes } from './sandboxes.js';

/** What the plug-in uses of OpenClaw's `OpenClawPluginApi`. */
export interface PluginApi {
  registrationMode: string;
  pluginConfig?: unknown;
  logger: { info(message: string): void; warn(message: string): void };
  lifecycle: {
    registerRuntimeLifecycle(lifecycle: {
      id: string;
      cleanup(event: { reason: string; sessionKey?: string; runId?: string }): Promise<void>;
    }): void;
  };
}

/** OpenClaw's sandbox backend `sandkeeper`. See docs/openclaw.md. */
const plugin: { id: string; name: string; register(api: PluginApi): void } = {
  id: BACKEND_ID,
  name: 'sandkeeper',
  register(api) {
    if (api.registrationMode !== 'full') return;
    const sandboxes = new Sandboxes(api.pluginConfig, resolveStateDir(), ({ type, key, reason }) =>
      api.logger[type === 'warning' ? 'warn' : 'info'](`sandkeeper: ${key ? `${key}: ` : ''}${reason}`),
    );
    const unregister = registerSandboxBackend(BACKEND_ID, {
      factory: (scope) => sandboxes.open(scope),
      resolveWorkdir: ({ cfg }) => cfg.docker.workdir,
      capabilities: { readOnlyResourceMounts: true },
      manager: {
        describeRuntime: (runtime) => sandboxes.describe(runtime),
        removeRuntime: (runtime) => sandboxes.remove(runtime),
      },
    });
    api.lifecycle.registerRuntimeLifecycle({
      id: 'sandkeeper',
      async cleanup({ reason, sessionKey, runId }) {
        const isOfWholePlugin = sessionKey === undefined && runId === undefined;
        if (!isOfWholePlugin || (reason !== 'disable' && reason !== 'restart')) return;
        unregister();
        await sandboxes.close();
      },
    });
  },
};

export default plugin;
