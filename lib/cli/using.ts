// For the commands that use a key's sandbox, and create it if there is none.
import type { Sandbox, Supervisor, SupervisorOptions } from '../contract/api.js';
import { codeOf } from '../contract/errors.js';
import type { SandboxOptions } from '../contract/spec.js';
import { invalid } from '../options/schema.js';
import type { ConfigFile } from './config-file.js';
import { type CommonFlags, loadOptions } from './options.js';
import { NOTHING_ALLOWED } from './rule-flags.js';
import { type SettingFlags, withFlags } from './sandbox-flags.js';

export interface SandboxFlags extends CommonFlags, SettingFlags {
  config?: string;
}

export async function configFileOf({ config }: SandboxFlags): Promise<ConfigFile | undefined> {
  return config === undefined ? undefined : (await import('./config-file.js')).readConfigFile(config);
}

/** Flags win over the file, and the file over hermes' configuration. */
export async function optionsFor(
  flags: SandboxFlags,
  more: SandboxOptions = {},
  read?: ConfigFile,
): Promise<SupervisorOptions> {
  const file = read ?? (await configFileOf(flags));
  const options = await loadOptions(flags, file?.backend);
  return { ...options, sandbox: { ...withFlags({ ...options.sandbox, ...file?.sandbox }, flags), ...more } };
}

/** `--deny` alone is for a key that remembers what it allows. */
export async function checkDenials(box: Sandbox, { allow, deny }: SandboxFlags): Promise<void> {
  if (!deny || allow) return;
  const { network } = await box.settings();
  if (typeof network !== 'object' || network.allow.length + network.credentials.length === 0)
    throw invalid(NOTHING_ALLOWED);
}

/** The key's sandbox as it is. One that has only its files left is first given a container, with the settings that it remembers. */
export async function existingSandbox(supervisor: Supervisor, key: string): Promise<Sandbox> {
  const box = supervisor.attach(key);
  await box.prewarm().catch(async (error) => {
    const hasFiles = codeOf(error) === 'NOT_FOUND' && (await box.inspect()).data !== null;
    if (!hasFiles) throw error;
    await supervisor.sandbox(key).prewarm();
  });
  return box;
}
