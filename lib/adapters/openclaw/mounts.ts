// OpenClaw's file bridge takes these mounts for granted, so they must be those of its own Docker backend.
import { resolveReadOnlyWorkspaceSkillMounts } from 'openclaw/plugin-sdk/sandbox';
import type { MountOptions } from '../../index.js';
import { mount } from '../../options/mounts.js';
import { AGENT_WORKSPACE, checkedBinds } from './binds.js';
import type { Scope } from './host.js';

export function mountsOf(scope: Scope): MountOptions[] {
  const { workspaceDir, agentWorkspaceDir, readOnlyResourceMounts = [] } = scope;
  const { workspaceAccess, docker } = scope.cfg;
  const folder = (source: string, target: string, readOnly: boolean) =>
    mount({ source, target, readOnly, relabel: true }, 'The workspace');
  const isReadOnly = workspaceAccess === 'ro';
  const showsAgentWorkspace = workspaceAccess !== 'none' && workspaceDir !== agentWorkspaceDir;
  const skills = resolveReadOnlyWorkspaceSkillMounts({ ...scope, workdir: docker.workdir, workspaceAccess });
  const inOrder = [
    folder(workspaceDir, docker.workdir, isReadOnly),
    ...(showsAgentWorkspace ? [folder(agentWorkspaceDir, AGENT_WORKSPACE, isReadOnly)] : []),
    ...checkedBinds(scope),
    ...[...skills, ...readOnlyResourceMounts].map(({ hostPath, containerPath }) =>
      folder(hostPath, containerPath, true),
    ),
  ];
  // The last for a target wins.
  return [...new Map(inOrder.map(({ type: _, ...options }) => [options.target, options])).values()];
}
