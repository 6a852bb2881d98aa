import type { Capabilities, IsolatingOption } from '../contract/backend.js';
import type { Spec } from '../contract/spec.js';

export function enforcesRules(capabilities: Capabilities): boolean {
  return capabilities.honours.includes('networkRules');
}

export const fences = ({ honours }: Capabilities): boolean => honours.includes('publicNetwork');

/** The isolating options that a user asked for and a backend has not said that it honours. A default asks for nothing. */
export function unhonoured({ honours }: Capabilities, given: Partial<Spec>): IsolatingOption[] {
  const { cpus, memoryMb, diskMb, pids, shmMb, tmpMb, user, egress } = given;
  const asked: Record<Exclude<IsolatingOption, 'networkRules' | 'publicNetwork'>, unknown> = {
    ...{ network: given.network === false, mounts: given.mounts?.length, user, egress },
    ...{ cpus, memoryMb, diskMb, pids, shmMb, tmpMb },
  };
  return (Object.keys(asked) as (keyof typeof asked)[]).filter((name) => asked[name] && !honours.includes(name));
}
