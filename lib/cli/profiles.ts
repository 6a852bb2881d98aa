import { parseSettings } from '../options/supervisor.js';
import { type Options, withSupervisor } from './options.js';

const profilesInUse = (options: Options): Promise<string[]> =>
  withSupervisor(options, (supervisor) => supervisor.profiles());

/** Any other call would set up such a profile's state, and a mere look must not: it may be a typing error. */
export async function isUnusedProfile(options: Options): Promise<boolean> {
  return !(await profilesInUse(options)).includes(parseSettings(options).profile);
}

export async function allProfiles(options: Options): Promise<string[]> {
  return [...new Set([parseSettings(options).profile, ...(await profilesInUse(options))])].sort();
}
