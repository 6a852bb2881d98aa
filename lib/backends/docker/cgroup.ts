import { readFile } from 'node:fs/promises';
import type { ResizableLimits } from '../../contract/backend.js';
import { limitsIn } from './shown-limits.js';

const ROOT = '/sys/fs/cgroup';

const read = (path: string): Promise<string | undefined> =>
  readFile(path, 'utf8').then(
    (text) => text.trim(),
    () => undefined,
  );

/** The limits that the kernel has for a cgroup, of either version. One that this process can't see is left out. */
export async function limitsOfCgroup(path: string): Promise<Partial<ResizableLimits>> {
  const either = async (inVersion2: string, inVersion1: string): Promise<string | undefined> =>
    (await read(`${ROOT}${path}/${inVersion2}`)) ?? read(`${ROOT}/${inVersion1.split('.')[0]}${path}/${inVersion1}`);
  const [cpu, period, memory, pids] = await Promise.all([
    either('cpu.max', 'cpu.cfs_quota_us'),
    read(`${ROOT}/cpu${path}/cpu.cfs_period_us`),
    either('memory.max', 'memory.limit_in_bytes'),
    either('pids.max', 'pids.max'),
  ]);
  const [quotaUs, periodUs = period] = cpu?.split(' ') ?? [];
  // "max" and -1 are no limit.
  const amount = (text: string | undefined): number => Math.max(Number(text) || 0, 0);
  const all = limitsIn({
    NanoCpus: (amount(quotaUs) / amount(periodUs)) * 1e9,
    Memory: amount(memory),
    PidsLimit: amount(pids),
  });
  return { ...(cpu && { cpus: all.cpus }), ...(memory && { memoryMb: all.memoryMb }), ...(pids && { pids: all.pids }) };
}
