// A sandbox is measured when a client asks, so that one which nobody watches costs nothing.
import { pause } from '../../util/timing.js';
import { notRunning } from '../http/failure.js';
import type { Tenant } from '../sandboxes/tenant.js';

const MOST_SAMPLES = 120;
const CPU_WINDOW_MS = 200;

/** Each line that it prints names itself, so an image that lacks a tool loses only that figure. */
const CAPACITY = `echo "cpus $(nproc)"
df -Pk . | { read -r _; read -r _ total used _; echo "diskTotal $total"; echo "diskUsed $used"; }
read -r _ total _ </proc/meminfo; echo "memory $total"
for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do read -r limit <$file && echo "limit $limit"; done`;

type Sample = Awaited<ReturnType<typeof measure>>;

const histories = new WeakMap<Tenant, Sample[]>();

async function usageOf({ box, id }: Tenant) {
  const { usage } = await box.inspect();
  if (!usage) throw notRunning(id);
  return { ...usage, at: performance.now() };
}

async function measure(tenant: Tenant, size: { cpuCount: number; memoryMB: number }) {
  const { stdout } = await tenant.box.exec(CAPACITY, { shell: false, timeoutMs: 10_000, maxOutputBytes: 4096 });
  const figure = (name: string): number => Number(new RegExp(`^${name} (\\d{1,15})$`, 'm').exec(stdout)?.[1] ?? 0);
  const before = await usageOf(tenant);
  const now = await pause(CPU_WINDOW_MS).then(() => usageOf(tenant));
  const cpuCount = size.cpuCount || figure('cpus') || 1;
  return {
    timestamp: new Date().toISOString(),
    timestampUnix: Math.floor(Date.now() / 1000),
    cpuCount,
    cpuUsedPct: Math.min((100 * Math.max(now.cpuMs - before.cpuMs, 0)) / (now.at - before.at) / cpuCount, 100),
    memUsed: now.memoryBytes,
    memTotal: size.memoryMB * 2 ** 20 || figure('limit') || figure('memory') * 1024,
    memCache: 0,
    diskUsed: figure('diskUsed') * 1024,
    diskTotal: figure('diskTotal') * 1024,
  };
}

/** The samples that this server has taken, with a new one if the sandbox runs. */
export async function samplesOf(tenant: Tenant, size: { cpuCount: number; memoryMB: number }): Promise<Sample[]> {
  const fresh = tenant.entry.state === 'running' ? [await measure(tenant, size).finally(tenant.enter())] : [];
  const samples = [...(histories.get(tenant) ?? []), ...fresh].slice(-MOST_SAMPLES);
  histories.set(tenant, samples);
  return samples;
}
