import type { Diagnosis } from '../../contract/backend.js';
import { RESIZABLE } from '../../policy/limits.js';
import { formatBytes } from '../../util/sizes.js';
import type { Client } from './client.js';
import { choosesNetwork } from './egress-clashes.js';
import type { ExtraArgs } from './extra-args.js';
import { askFacts, type EngineFacts } from './facts.js';
import { isGvisor } from './walls/shown.js';

const CONTROLLERS = { cpus: 'cpu', memoryMb: 'memory', pids: 'pids' } as const;

function limitLine(limit: keyof typeof CONTROLLERS, facts: EngineFacts): Diagnosis {
  const check = `limit ${limit}`;
  const auto = limit === 'memoryMb' ? `; "auto" is ${formatBytes(facts.memoryBytes / 2)}` : '';
  if (facts.enforces[limit]) return { check, status: 'ok', detail: `enforced${auto}` };
  const detail = limit === 'cpus' ? 'not enforced' : `not enforced by the engine, so sandkeeper watches it${auto}`;
  const fix = facts.isRootless
    ? `A rootless engine needs cgroup v2 and a systemd user session to which the ${CONTROLLERS[limit]} controller is delegated.`
    : `Enable the kernel's ${CONTROLLERS[limit]} cgroup.`;
  return { check, status: 'warning', detail, fix };
}

function quotaOn({ enforces, isRootless, hasContainerdStore }: EngineFacts): string {
  if (enforces.diskMb) return "the container's own disk has a hard quota too if the XFS is mounted with pquota";
  if (isRootless) return "a rootless engine can't set a hard quota";
  if (hasContainerdStore) return "Docker's containerd image store has no hard quota";
  return "a hard quota needs the engine's overlay2 storage on XFS mounted with pquota";
}

function wallsLine(extraArgs: ExtraArgs, facts: EngineFacts): Diagnosis {
  const lacking = (detail: string): Diagnosis => {
    return {
      check: 'walls',
      status: 'warning',
      detail,
      fix: "For the engine's own network, with no walls, set network to true.",
    };
  };
  if (choosesNetwork(extraArgs)) return lacking('there are none, since extraArgs chooses the network');
  if (isGvisor(extraArgs.runtime ?? facts.runtime))
    return lacking("gVisor takes no fence, so the public internet is reached through the host's proxy, by TCP only");
  return { check: 'walls', status: 'ok', detail: "a fence is tried for each sandbox, and else the host's proxy" };
}

export async function diagnose(client: Client, extraArgs: ExtraArgs, signal: AbortSignal): Promise<Diagnosis[]> {
  const facts = await askFacts(client, signal);
  const limits: Diagnosis[] = [
    ...RESIZABLE.map((limit) => limitLine(limit, facts)),
    { check: 'limit diskMb', status: 'ok', detail: `sandkeeper watches it; ${quotaOn(facts)}` },
  ];
  return [
    {
      check: 'engine',
      status: 'ok',
      detail: `${facts.isPodman ? 'Podman' : 'Docker'} ${facts.version} (${client.file})`,
    },
    {
      check: 'permissions',
      status: 'ok',
      detail: `this user may use the ${facts.isRootless ? 'rootless ' : ''}engine`,
    },
    ...limits,
    wallsLine(extraArgs, facts),
  ];
}
