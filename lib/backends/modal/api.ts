import { SandboxError, type SandboxErrorCode } from '../../contract/errors.js';
import { inTime, loadSdk, retrying, sentence } from '../hosted/sdk.js';
import type { ModalSettings } from './options.js';
import type { Client, Sandbox, Sdk } from './sdk.js';

const CALL_MS = 120_000;
/** The SDK waits as long as a rate limit says, up to this. */
const LONGEST_WAIT_SECONDS = 60;

/** gRPC's codes. */
const STATUS = { notFound: 5, exhausted: 8, unauthenticated: 16 };
const PASSING = [1, 2, 4, 13, 14];

const statusOf = (error: unknown): unknown => (error instanceof Error && 'code' in error ? error.code : undefined);
const isPassing = (error: unknown): boolean => PASSING.some((status) => status === statusOf(error));

export const isNamed = (error: unknown, name: string): boolean => error instanceof Error && error.name === name;

export function unlessNotFound(error: unknown): undefined {
  if (statusOf(error) !== STATUS.notFound && !isNamed(error, 'NotFoundError')) throw error;
}

/** Modal was reached, and said no. */
export class Refusal extends SandboxError {}

function explain(error: unknown, refused: SandboxErrorCode): SandboxError {
  if (error instanceof SandboxError) return error;
  const said = sentence(error instanceof Error && 'details' in error ? error.details : error);
  const unavailable = (message: string): SandboxError => new SandboxError('ENGINE_UNAVAILABLE', message);
  if (statusOf(error) === STATUS.unauthenticated || /missing credentials/.test(said))
    return unavailable(`Modal did not take the token: ${said} Check MODAL_TOKEN_ID and MODAL_TOKEN_SECRET.`);
  if (statusOf(error) === STATUS.exhausted)
    return unavailable(`Modal's rate limit or quota is reached: ${said} Try again later.`);
  if (isPassing(error)) return unavailable(`Modal could not be asked: ${said} Try again later.`);
  return new Refusal(refused, `Modal refused: ${said} Mend that, and try again.`);
}

export class Api {
  readonly client: Client;
  readonly settings: ModalSettings;
  readonly secrets: string[];

  constructor(settings: ModalSettings) {
    const { ModalClient } = loadSdk<Sdk>('modal', 'modal@0.11');
    // Its log would go to the host's own output, with the commands in it.
    const logger = { debug() {}, info() {}, warn() {}, error() {} };
    this.settings = settings;
    this.client = new ModalClient({
      environment: settings.environment,
      maxThrottleWaitSecs: LONGEST_WAIT_SECONDS,
      logger,
    });
    this.secrets = Object.entries(this.client.profile).flatMap(([name, value]) =>
      /^(token|oauth)/.test(name) && typeof value === 'string' ? [value] : [],
    );
  }

  /** For what may be repeated. The SDK's own tries are over within a second. */
  async call<T>(
    signal: AbortSignal,
    task: () => Promise<T>,
    refused: SandboxErrorCode = 'ENGINE_UNAVAILABLE',
    timeoutMs = CALL_MS,
  ): Promise<T> {
    const waitFor = (error: unknown): number | undefined => (isPassing(error) ? 0 : undefined);
    try {
      return await inTime('Modal', timeoutMs, signal, (either) => retrying(waitFor, either, task));
    } catch (error) {
      throw explain(error, refused);
    }
  }

  /** Only a sandbox that has not finished has a name. */
  named(name: string, signal: AbortSignal): Promise<Sandbox | undefined> {
    return this.call(signal, () => this.client.sandboxes.fromName(this.settings.app, name).catch(unlessNotFound));
  }

  deleteVolume(name: string, signal: AbortSignal): Promise<void> {
    return this.call(signal, () => this.client.volumes.delete(name, { allowMissing: true }));
  }
}
