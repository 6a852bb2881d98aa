import { type Command, Option } from 'commander';
import type { Retention } from '../contract/spec.js';
import { DEFAULT_RETENTION } from '../options/supervisor.js';
import { formatDuration } from '../util/durations.js';
import { parseDuration } from './duration-flag.js';

const FLAGS: Readonly<Record<keyof Retention, [flag: string, meaning: string]>> = {
  idleMs: ['--release-after', 'the host lets go of an unused sandbox'],
  sleepMs: ['--sleep-after', 'an unused container stops'],
  removeMs: ['--remove-after', 'an unused container is removed'],
  dataMs: ['--trash-after', 'unused files move to the trash'],
  trashMs: ['--delete-after', 'trash is deleted'],
};

const SETTINGS = Object.keys(FLAGS) as (keyof Retention)[];

/** Each flag overrules what a key remembers of its host's retention. */
export function addRetentionOptions(command: Command, settings = SETTINGS): Command {
  for (const setting of settings) {
    const [flag, meaning] = FLAGS[setting];
    const ms = DEFAULT_RETENTION[setting];
    const help = `${meaning} (${setting}; default: the key's, or ${ms === Infinity ? 'never' : formatDuration(ms)})`;
    command.option(`${flag} <duration>`, help, parseDuration);
  }
  return command;
}

export function retentionFrom(flags: object): Partial<Retention> {
  const values: Record<string, unknown> = { ...flags };
  const given = SETTINGS.map((setting) => [setting, values[new Option(FLAGS[setting][0]).attributeName()]]);
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}
