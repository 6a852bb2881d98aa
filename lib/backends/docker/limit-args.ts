import type { Labels } from '../../contract/backend.js';
import type { Spec } from '../../contract/spec.js';
import { LABEL } from '../../policy/identity.js';
import { MEBIBYTE } from '../../util/sizes.js';
import type { ExtraArgs } from './extra-args.js';
import type { EngineFacts, Limit } from './facts.js';
import type { Launch } from './launch.js';

const LIMITS: readonly Limit[] = ['cpus', 'memoryMb', 'pids', 'diskMb'];

/** A quarter of the usual weight, so that the host's services and other containers come first. */
const CPU_SHARES = 256;

const names = ({ flags }: ExtraArgs, pattern: RegExp): boolean => flags.some(({ name }) => pattern.test(name));

/** The user's own flags could clash with ours. */
const leavesMemory = (extraArgs: ExtraArgs): boolean => names(extraArgs, /^--(memory|memory-swap|memory-reservation)$/);
const leavesCgroups = (extraArgs: ExtraArgs): boolean => names(extraArgs, /^--cgroups$/);

/** 0 where the engine is to set none. */
export function autoMemoryMb(facts: EngineFacts, extraArgs: ExtraArgs): number {
  const isOurs = facts.enforces.memoryMb && !leavesMemory(extraArgs) && !leavesCgroups(extraArgs);
  return isOurs ? Math.floor(facts.memoryBytes / 2 / MEBIBYTE) : 0;
}

export function yieldingArgs(facts: EngineFacts, extraArgs: ExtraArgs): string[] {
  const isOurs = facts.enforces.cpus && !names(extraArgs, /^--cpu-shares$/) && !leavesCgroups(extraArgs);
  return isOurs ? [`--cpu-shares=${CPU_SHARES}`] : [];
}

export function labelsFor({ request, facts, settings: { extraArgs } }: Launch): Labels {
  const autoMb = autoMemoryMb(facts, extraArgs);
  const isLimited = autoMb > 0 || (facts.enforces.memoryMb && names(extraArgs, /^--memory$/));
  const unenforced = LIMITS.filter((limit) => request.spec[limit] > 0 && !facts.enforces[limit]);
  return {
    ...request.labels,
    [LABEL.unenforced]: unenforced.join(','),
    ...(request.spec.hasAutoMemory && isLimited && { [LABEL.autoMemory]: '1' }),
  };
}

export function limitArgs(given: Spec, facts: EngineFacts, extraArgs: ExtraArgs): string[] {
  const spec = { ...given, memoryMb: given.memoryMb || (given.hasAutoMemory ? autoMemoryMb(facts, extraArgs) : 0) };
  const memory = `${spec.memoryMb}m`;
  const args: Record<Limit, string[]> = {
    // Docker refuses more than it has; all that it has is within the limit.
    cpus: [`--cpus=${Math.min(spec.cpus, facts.cpuCount).toFixed(3)}`],
    memoryMb: [`--memory=${memory}`, ...(facts.limitsSwap ? [`--memory-swap=${memory}`] : [])],
    pids: [`--pids-limit=${spec.pids}`],
    diskMb: [`--storage-opt=size=${spec.diskMb}m`],
  };
  return [
    ...LIMITS.flatMap((limit) => (spec[limit] > 0 && facts.enforces[limit] ? args[limit] : [])),
    ...yieldingArgs(facts, extraArgs),
    // Podman has a limit of its own unless told otherwise.
    ...(spec.pids === 0 && facts.isPodman && facts.enforces.pids ? ['--pids-limit=-1'] : []),
    ...(spec.shmMb > 0 ? [`--shm-size=${spec.shmMb}m`] : []),
  ];
}
