import { readFile, stat } from 'node:fs/promises';
import { codeOf, SandboxError } from '../../contract/errors.js';
import type { Egress, Mount } from '../../contract/spec.js';
import { throwIfShortage } from '../../host/shortage.js';
import { CERTIFICATE_TARGET } from '../../policy/egress.js';
import { CERTIFICATE, type Fingerprint, OPTIONAL_MOUNTS, RECIPE, withSettings } from '../../policy/fingerprint.js';
import type { Context } from '../shared/context.js';
import { gitFaultOf } from './git-mounts.js';
import { recipeOf } from './project.js';
import { probeProxy } from './proxy-probe.js';
import type { SandboxConfig } from './sandbox-config.js';

/** A config, checked against the host as it is now. */
export interface HostCheck {
  mounts: Mount[];
  fingerprint: Fingerprint;
  /** Why git would fail in a mount. No container is made then, but one that exists is not given up for it. */
  gitFault: string | undefined;
}

async function isMissing({ type, source }: Mount): Promise<boolean> {
  // One that we may not look at may still be open to the engine.
  return (
    type === 'bind' &&
    stat(source).then(
      () => false,
      (error) => ['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? ''),
    )
  );
}

export async function inspectEgress(egress: Egress): Promise<{ certificate: string; problems: string[] }> {
  const [certificate, problems] = await Promise.all([
    readFile(egress.caCertPath, 'utf8').catch((error) => throwIfShortage(error) ?? ''),
    probeProxy(egress),
  ]);
  if (certificate.trim() === '') problems.push(`the certificate ${egress.caCertPath} is missing or empty`);
  if (!certificate.includes('PRIVATE KEY-----')) return { certificate: certificate.trim(), problems };
  // With the key, the sandbox could pose as any site to everything that trusts the proxy.
  return {
    certificate: '',
    problems: [...problems, `${egress.caCertPath} holds a private key, and not the certificate alone`],
  };
}

export async function checkHost(
  context: Context,
  config: SandboxConfig,
  warn: (reason: string) => void,
): Promise<HostCheck> {
  const { egress } = config.spec;
  const mounts: Mount[] = [];
  for (const mount of config.spec.mounts) {
    if (!(await isMissing(mount))) mounts.push(mount);
    else if (mount.optional) warn(`${mount.source} does not exist, so ${mount.target} is not mounted.`);
    else
      throw new SandboxError(
        'INVALID_OPTION',
        `The mount source ${mount.source} does not exist. Create it, or mark the mount optional.`,
      );
  }
  const optional = mounts.filter((mount) => mount.optional).map(({ target }) => target);

  const { certificate, problems } = egress ? await inspectEgress(egress) : { certificate: '', problems: [] };
  config.judgeEgress([...problems, ...config.egressClashes], warn);
  if (egress && certificate) {
    mounts.push({
      type: 'bind',
      source: egress.caCertPath,
      target: CERTIFICATE_TARGET,
      readOnly: true,
      optional: false,
      relabel: true,
    });
  }
  for (const warning of config.warnings) warn(warning);

  const fingerprint = withSettings(config.fingerprint, context.store.identity().salt, {
    [OPTIONAL_MOUNTS]: optional.sort(),
    [CERTIFICATE]: certificate,
    [RECIPE]: await recipeOf(config.spec),
  });
  return { mounts, fingerprint, gitFault: await gitFaultOf(mounts) };
}
