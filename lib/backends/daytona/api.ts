import type { Labels } from '../../contract/backend.js';
import { SandboxError, type SandboxErrorCode } from '../../contract/errors.js';
import { quote } from '../../util/quote.js';
import { pause } from '../../util/timing.js';
import { inTime, loadSdk, retrying, sentence } from '../hosted/sdk.js';
import { explain, isBusy, statusOf, waitFor } from './failures.js';
import type { DaytonaSettings } from './options.js';
import type { Client, Sandbox, Sdk } from './sdk.js';

const REQUEST_MS = 30_000;
const CALL_MS = 120_000;
const SCRIPT_SECONDS = 20;
/** The sandbox's root decides how long the answers of its toolbox are. */
const MOST_ANSWER_BYTES = 16 * 1024 * 1024;

let sdk: Sdk | undefined;

function load(): Sdk {
  // These are this thread's own variables. Traces would go to a third place, and listen for signals.
  Object.assign(process.env, { DAYTONA_OTEL_ENABLED: 'false', DAYTONA_EXPERIMENTAL_OTEL_ENABLED: 'false' });
  const loaded = loadSdk<Sdk>('@daytona/sdk', '@daytona/sdk');
  const { createAxiosInstance } = loaded.Daytona;
  loaded.Daytona.createAxiosInstance = (timeoutMs) => {
    const instance = createAxiosInstance(timeoutMs);
    instance.defaults.maxContentLength = MOST_ANSWER_BYTES;
    return instance;
  };
  return loaded;
}

/** Daytona frees the name of a sandbox as soon as it is told to delete it. */
export const isDeleted = ({ state, desiredState }: Sandbox): boolean =>
  desiredState === 'destroyed' || state === 'destroyed' || state === 'destroying';

export class Api {
  readonly sdk: Sdk;
  readonly client: Client;
  readonly settings: DaytonaSettings;
  readonly secrets: string[];

  constructor(settings: DaytonaSettings) {
    sdk ??= load();
    this.sdk = sdk;
    this.settings = settings;
    try {
      // Otherwise it keeps a connection open for all of the organization's events.
      this.client = new sdk.Daytona({
        target: settings.target,
        requestTimeoutMs: REQUEST_MS,
        useDeprecatedPolling: true,
      });
    } catch (error) {
      throw new SandboxError('ENGINE_UNAVAILABLE', `Daytona's SDK can't be used: ${sentence(error)}`);
    }
    this.secrets = [this.client.apiKey ?? [], this.client.jwtToken ?? []].flat();
  }

  /** For what may be repeated. */
  async call<T>(signal: AbortSignal, task: () => Promise<T>, refused?: SandboxErrorCode): Promise<T> {
    try {
      return await inTime('Daytona', CALL_MS, signal, (either) => retrying(waitFor, either, task));
    } catch (error) {
      throw explain(error, refused);
    }
  }

  /** Gives an order once. The caller looks at the sandbox again, and knows by then whether it is still wanted. */
  async nudge(signal: AbortSignal, order: () => Promise<unknown>): Promise<void> {
    try {
      await inTime('Daytona', CALL_MS, signal, order);
    } catch (error) {
      const waitMs = isBusy(error) || statusOf(error) === 404 ? 0 : waitFor(error);
      if (waitMs === undefined) throw explain(error);
      await pause(waitMs, signal);
    }
  }

  get(idOrName: string, signal: AbortSignal): Promise<Sandbox | undefined> {
    return this.call(signal, () => this.client.get(idOrName).catch(unlessNotFound));
  }

  idsOf(labels: Labels, signal: AbortSignal): Promise<string[]> {
    return this.call(signal, async () => {
      const ids: string[] = [];
      for await (const { id } of this.client.list({ labels })) ids.push(id);
      return ids;
    });
  }

  /** For a script that may be repeated. */
  run({ process }: Sandbox, script: string, signal: AbortSignal): Promise<string> {
    const command = `/bin/sh -c ${quote(script)}`;
    return this.call(signal, async () =>
      String((await process.executeCommand(command, '/', undefined, SCRIPT_SECONDS)).result).slice(0, 1000),
    );
  }
}

export function unlessNotFound(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
}
