import { homedir } from 'node:os';
import { join } from 'node:path';
import { codeOf } from '../../contract/errors.js';
import {
  createSupervisor,
  docker,
  type Sandbox,
  SandboxError,
  type SandboxEvent,
  type Supervisor,
} from '../../index.js';
import { digest } from '../../policy/identity.js';
import { quote } from '../../util/quote.js';
import { runScript, startCommand } from './commands.js';
import type { Handle, Runtime, Scope } from './host.js';
import { relay } from './relay.js';
import { engineArguments, type PluginConfig, pluginConfig, sandboxSettings } from './settings.js';

export const BACKEND_ID = 'sandkeeper';
const DEFAULT_IMAGE = 'openclaw-sandbox:bookworm-slim';

/** Two installs of OpenClaw may have the same scopes. */
const profileOf = (stateDir: string): string =>
  stateDir === join(homedir(), '.openclaw') ? 'openclaw' : `openclaw-${digest(8, stateDir)}`;

/** The sandboxes of one OpenClaw. A scope's key is also its key here. */
export class Sandboxes {
  readonly #config: PluginConfig;
  readonly #profile: string;
  readonly #onEvent: (event: SandboxEvent) => void;
  /** Each agent may have its own arguments for the engine, and those belong to a backend. */
  readonly #supervisors = new Map<string, Supervisor>();
  readonly #commands = new Set<{ key: string }>();
  #isClosed = false;

  constructor(config: unknown, openClawStateDir: string, onEvent: (event: SandboxEvent) => void) {
    this.#config = pluginConfig(config, 'plugins.entries.sandkeeper.config');
    this.#profile = this.#config.profile ?? profileOf(openClawStateDir);
    this.#onEvent = onEvent;
  }

  /** OpenClaw asks for each turn. With no `createFsBridge`, it uses its bridge for mounted folders, through `runShellCommand`. */
  async open(scope: Scope): Promise<Handle> {
    const { scopeKey, cfg } = scope;
    const settings = await sandboxSettings(scope, this.#config);
    const box = this.#supervisor(engineArguments(cfg.docker)).sandbox(scopeKey, settings);
    await this.#ready(box);
    return {
      id: BACKEND_ID,
      runtimeId: scopeKey,
      runtimeLabel: scopeKey,
      workdir: cfg.docker.workdir,
      env: cfg.docker.env,
      configLabel: cfg.docker.image,
      configLabelKind: 'Image',
      capabilities: { readOnlyResourceMounts: true },
      buildExecSpec: async (request) => ({
        ...(await relay((streams, signal) => this.#counting(box, () => startCommand(box, request, streams, signal)))),
        stdinMode: request.usePty ? 'pipe-open' : 'pipe-closed',
      }),
      finalizeExec: async ({ token }) => token?.(),
      runShellCommand: (request) => runScript(box, request),
    };
  }

  async describe({ entry, config: { agents }, agentId = '' }: Runtime) {
    const box = this.#supervisor().attach(entry.containerName);
    const [{ state, outdated }, { image = entry.image }] = await Promise.all([box.inspect(), box.settings()]);
    const images = [agents?.entries?.[agentId], agents?.defaults].map((agent) => agent?.sandbox?.docker?.image);
    const configLabelMatch = image === (images.find(Boolean) ?? DEFAULT_IMAGE) && !outdated.includes('image');
    return { running: state === 'running', actualConfigLabel: image, configLabelMatch };
  }

  async remove({ entry }: Runtime): Promise<void> {
    await this.#supervisor().attach(entry.containerName).stop();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#supervisors.values()].map((supervisor) => supervisor.close()));
  }

  /** A scope's mounts change as skills and attachments come and go. Our own hold is no reason to keep the old container. */
  async #ready(box: Sandbox): Promise<void> {
    try {
      await box.prewarm();
    } catch (error) {
      if (codeOf(error) !== 'SPEC_CONFLICT') throw error;
      if ([...this.#commands].some(({ key }) => key === box.key)) {
        const fix = `Let them end, or run: openclaw sandbox recreate --session ${quote(box.key)}`;
        throw new SandboxError(
          'SPEC_CONFLICT',
          `The sandbox's settings have changed, and it has commands running. ${fix}`,
        );
      }
      await Promise.all([...this.#supervisors.values()].map((supervisor) => supervisor.attach(box.key).release()));
      await box.prewarm();
    }
  }

  #counting<T>({ key }: Sandbox, run: () => Promise<T>): Promise<T> {
    const command = { key };
    this.#commands.add(command);
    return run().finally(() => this.#commands.delete(command));
  }

  #supervisor(extraArgs: string[] = []): Supervisor {
    if (this.#isClosed) throw new SandboxError('CLOSED', 'The sandkeeper plug-in has been unloaded. Try again.');
    const { binary, stateDir, retention } = this.#config;
    const name = JSON.stringify(extraArgs);
    const supervisor =
      this.#supervisors.get(name) ??
      createSupervisor({
        profile: this.#profile,
        stateDir,
        retention,
        backend: docker({ binary, extraArgs }),
        onEvent: this.#onEvent,
      });
    this.#supervisors.set(name, supervisor);
    return supervisor;
  }
}
