import type { Container, ResizableLimits, ResizeOutcome } from '../../contract/backend.js';
import { headroomFor } from '../../link/headroom.js';
import { settingsInUse } from '../../policy/guesses.js';
import { enforcedOn, type LimitName, namesIn, pickLimits } from '../../policy/limits.js';
import { limitsOfCgroup } from './cgroup.js';
import { complaintOf } from './complaints.js';
import type { Engine } from './engine.js';
import { type ExtraArgs, valuesOf } from './extra-args.js';
import type { EngineFacts } from './facts.js';
import { type EngineContainer, RESOURCES, type Resources } from './inspect.js';
import { yieldingArgs } from './limit-args.js';
import { ALL_MEMORY } from './shown-limits.js';
import { isGvisor } from './walls/shown.js';

/** In `extraArgs`, these overrule our own flags. */
const FLAGS: Readonly<Record<LimitName, readonly string[]>> = {
  cpus: ['--cpus', '--cpu-quota', '--cpu-period'],
  memoryMb: ['--memory'],
  pids: ['--pids-limit'],
};

/** Before 5.1, Podman changes the cgroup alone: it goes on showing the first limits, and a restart brings them back. */
const forgetsUpdates = ({ isPodman, version }: EngineFacts): boolean => isPodman && /^(4\.|5\.0\.)/.test(version);
const canUpdatePids = ({ isPodman, version }: EngineFacts): boolean => !isPodman || !/^4\.[0-4]\./.test(version);

/** The engine keeps three decimals of `cpus`, and no limit is as good as one of all its processors. */
function differing(
  wanted: Partial<ResizableLimits>,
  present: Partial<ResizableLimits>,
  cpuCount = Infinity,
): Partial<ResizableLimits> {
  const cpusOf = ({ cpus }: Partial<ResizableLimits>): string => Math.min(cpus || Infinity, cpuCount).toFixed(3);
  return pickLimits(wanted, (name) =>
    name === 'cpus' && present.cpus !== undefined ? cpusOf(wanted) !== cpusOf(present) : wanted[name] !== present[name],
  );
}

/** Leaves out a limit that can't be told. */
async function presentLimits(
  { route }: Engine,
  shown: Resources,
  signal: AbortSignal,
): Promise<Partial<ResizableLimits>> {
  if (shown.cgroup === undefined) return shown.limits;
  const inKernel = await limitsOfCgroup(shown.cgroup);
  if (namesIn(inKernel).length === namesIn(shown.limits).length) return inKernel;
  const facts = await route.facts(signal);
  const isTrue = (name: LimitName): boolean =>
    !forgetsUpdates(facts) || !facts.enforces[name] || (name === 'pids' && !canUpdatePids(facts));
  return { ...pickLimits(shown.limits, isTrue), ...inKernel };
}

/** Both engines read 0 as "leave it", so a limit is lifted by giving all that there is. */
function updateArgs(
  { cpus, memoryMb, pids }: Partial<ResizableLimits>,
  facts: EngineFacts,
  extraArgs: ExtraArgs,
): string[] {
  const memory = memoryMb ? `${memoryMb}m` : ALL_MEMORY;
  const ownSwap = memoryMb ? valuesOf(extraArgs, '--memory-swap').at(-1) : undefined;
  return [
    ...(cpus === undefined ? [] : [`--cpus=${Math.min(cpus || Infinity, facts.cpuCount).toFixed(3)}`]),
    ...(memoryMb === undefined
      ? []
      : [`--memory=${memory}`, `--memory-swap=${facts.limitsSwap ? (ownSwap ?? memory) : -1}`]),
    ...(pids === undefined ? [] : [`--pids-limit=${pids || -1}`]),
    ...yieldingArgs(facts, extraArgs),
  ];
}

export async function resize(
  engine: Engine,
  container: EngineContainer,
  limits: Partial<ResizableLimits>,
  signal: AbortSignal,
): Promise<ResizeOutcome> {
  const { client, route, settings } = engine;
  const { extraArgs } = settings;
  const isOurs = (name: LimitName): boolean => !extraArgs.flags.some((flag) => FLAGS[name].includes(flag.name));
  const wanted = pickLimits(enforcedOn(container, limits), isOurs);
  if (namesIn(wanted).length === 0) return 'applied';
  const afresh = async (): Promise<EngineContainer | undefined> => route.find(container.id, signal);
  const shown = container[RESOURCES] ?? (await afresh())?.[RESOURCES];
  if (!shown) return { later: 'its container has gone.' };
  const present = await presentLimits(engine, shown, signal);
  if (namesIn(differing(wanted, present)).length === 0) return 'applied';

  const facts = await route.facts(signal);
  const changes = differing(wanted, present, facts.cpuCount);
  if (namesIn(changes).length === 0) return 'applied';
  if (isFixed(container, shown, changes, facts, extraArgs)) return 'unsupported';
  const { safe, later } = await headroomFor(
    changes,
    present,
    (script) => route.exec(container.id, script, false),
    signal,
  );
  if (namesIn(safe).length > 0) {
    // What the caller holds says no more what the container has.
    delete container[RESOURCES];
    // Podman may store only the limits that an update names.
    const isRepeated = (name: LimitName): boolean => facts.isPodman && !forgetsUpdates(facts) && !!present[name];
    const args = updateArgs({ ...pickLimits(present, isRepeated), ...safe }, facts, extraArgs);
    let result = await client.call(['update', ...args, container.id], signal);
    // Podman 5.8 finds fault with the health check that we turned off, unless it is turned off again.
    if (result.exitCode !== 0 && /healthcheck/.test(result.stderr))
      result = await client.call(['update', ...args, '--no-healthcheck', container.id], signal);
    if (result.exitCode !== 0) return { later: `the engine refused the change (${complaintOf(result)}).` };
  }
  return later === undefined ? 'applied' : { later };
}

function isFixed(
  container: Container,
  { runtime }: Resources,
  changes: Partial<ResizableLimits>,
  facts: EngineFacts,
  extraArgs: ExtraArgs,
): boolean {
  return (
    // gVisor's runtime has no `update`, and Podman got its own in 4.3.
    isGvisor(runtime) ||
    (facts.isPodman && /^4\.[0-2]\./.test(facts.version)) ||
    (changes.pids !== undefined && !canUpdatePids(facts)) ||
    namesIn(changes).some((name) => !facts.enforces[name]) ||
    // Arguments that this backend does not know may be what set its limits.
    (extraArgs.words.length === 0 && settingsInUse(container).includes('extraArgs'))
  );
}
