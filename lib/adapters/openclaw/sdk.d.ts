// OpenClaw gives its plug-ins these modules.
declare module 'openclaw/plugin-sdk/sandbox' {
  /** Gives the function that undoes it. */
  export function registerSandboxBackend(id: string, registration: import('./host.js').Registration): () => void;

  export function resolveReadOnlyWorkspaceSkillMounts(
    folders: Omit<import('./host.js').Scope, 'cfg'> & {
      workdir: string;
      workspaceAccess: import('./host.js').WorkspaceAccess;
    },
  ): import('./host.js').HostMount[];
}

declare module 'openclaw/plugin-sdk/state-paths' {
  export function resolveStateDir(): string;
}
