// The bodies of E2B's API. A field that we don't know is ignored; one that we know and can't honour is refused.
import * as z from 'zod';
import { absent } from '../http/failure.js';
import { MAX_FORKS, MAX_TIMEOUT_SECONDS } from '../limits.js';
import type { Draft, Entry, Secrets } from '../sandboxes/entry.js';

const DEFAULT_TIMEOUT_SECONDS = 300;

export const seconds = z.int().min(0).max(MAX_TIMEOUT_SECONDS, `must be at most ${MAX_TIMEOUT_SECONDS} seconds`);
const timeout = seconds.default(DEFAULT_TIMEOUT_SECONDS);
const retention = z
  .int()
  .min(0)
  .max(2 ** 31)
  .optional();
const rules = z.array(z.string().min(1).max(300)).max(1000).default([]);
const name = z
  .string()
  .regex(/^[\w.-]{1,100}(:[\w.-]{1,100})?$/, 'must be letters, digits, "_", "." and "-", with an optional ":tag"');
const variableName = z.string().regex(/^(?!_sk_|_SANDKEEPER_)[A-Za-z_]\w*$/);
const variableValue = z.string().refine((value) => !value.includes('\0'), 'must hold no NUL');

const transform = z.object({ headers: z.record(z.string(), z.string()).optional() });
const egress = {
  allowOut: rules,
  denyOut: rules,
  rules: z.record(z.string(), z.array(z.object({ transform: transform.optional() }))).default({}),
  egressProxy: z.unknown().optional(),
};
const size = { cpuCount: z.unknown().optional(), memoryMB: z.unknown().optional() };

export const networkRequest = z.object({ ...egress, allow_internet_access: z.boolean().optional() });

export const createRequest = z.object({
  ...size,
  templateID: z.string().min(1).max(300),
  timeout,
  metadata: z.record(z.string(), z.string()).default({}),
  envVars: z.record(variableName, variableValue).default({}),
  autoPause: z.boolean().default(false),
  autoPauseMemory: z.boolean().default(true),
  autoResume: z.object({ enabled: z.boolean() }).optional(),
  pausedRetentionSeconds: retention,
  allow_internet_access: z.boolean().optional(),
  network: z
    .object({
      ...egress,
      allowPublicTraffic: z.boolean().nullish(),
      exposeLocalhostPorts: z.boolean().nullish(),
      maskRequestHost: z
        .string()
        .regex(/^[!-~]{1,300}$/)
        .optional(),
      httpsPorts: z.array(z.int().min(1).max(65_535)).max(128).default([]),
    })
    .prefault({}),
  mcp: z.unknown().optional(),
  iam: z.unknown().optional(),
  volumeMounts: z.array(z.unknown()).default([]),
});

export const connectRequest = z.object({ ...size, timeout, memory: z.boolean().default(true) });
export const timeoutRequest = z.object({ timeout: seconds });
export const refreshRequest = z.object({ duration: seconds.default(15) });
export const pauseRequest = z.object({ memory: z.boolean().default(true) });
export const retentionRequest = z.object({ pausedRetentionSeconds: retention });
export const forkRequest = z.object({ timeout, count: z.int().min(1).max(MAX_FORKS).default(1) });
export const snapshotRequest = z.object({ name: name.optional() });

export function refuseSize({ cpuCount, memoryMB }: { cpuCount?: unknown; memoryMB?: unknown }): void {
  if (cpuCount ?? memoryMB) throw absent('a size for each sandbox', 'Give a template cpus and memoryMb.');
}

export function egressIn(
  request: z.infer<typeof networkRequest>,
): Pick<Entry, 'egress'> & Pick<Secrets, 'headersByHost'> {
  if (request.egressProxy) throw absent('an egress proxy for each sandbox', 'Give a template the egress option.');
  const { allow_internet_access: hasInternet, allowOut, denyOut } = request;
  const headers = Object.entries(request.rules).map(([host, list]) => [
    host,
    Object.fromEntries(list.flatMap((rule) => Object.entries(rule.transform?.headers ?? {}))),
  ]);
  return { egress: { hasInternet, allowOut, denyOut }, headersByHost: Object.fromEntries(headers) };
}

export function draftIn(request: z.infer<typeof createRequest>): Draft {
  const { network, allow_internet_access } = request;
  refuseSize(request);
  if (request.mcp) throw absent("E2B's MCP gateway", 'Start MCP servers with commands, or see `sandkeeper mcp`.');
  if (request.iam) throw absent('workload identity tokens');
  if (request.volumeMounts.length > 0) throw absent('volumes', 'Only a template can have mounts.');
  if (network.exposeLocalhostPorts === false)
    throw absent("hiding a sandbox's loopback ports", 'Close all of its ports to strangers with allowPublicTraffic.');
  const { egress, headersByHost } = egressIn({ ...network, allow_internet_access });
  const { allowPublicTraffic, maskRequestHost, httpsPorts } = network;
  return {
    template: request.templateID,
    metadata: request.metadata,
    timeoutSeconds: request.timeout,
    autoPause: request.autoPause,
    keepsProcesses: request.autoPauseMemory,
    autoResume: request.autoResume?.enabled ?? false,
    pausedRetentionSeconds: request.pausedRetentionSeconds ?? null,
    egress,
    ingress: { allowPublicTraffic: allowPublicTraffic ?? true, maskRequestHost, httpsPorts },
    secrets: { variables: request.envVars, headersByHost },
  };
}
