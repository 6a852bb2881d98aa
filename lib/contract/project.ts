/** `devcontainer` reads the project's `devcontainer.json`. */
export type BuildOptions = 'devcontainer' | DockerfileOptions;

export interface DockerfileOptions {
  /** Relative to the project. */
  dockerfile: string;
}

export interface ServiceOptions {
  /** It must stay in the foreground. */
  command: string;
  /** The first command waits until something listens on it. */
  port?: number;
}

/** The sandbox options of docs/projects.md. None has a default. */
export interface ProjectOptions {
  /** A folder of the host, of which `/workspace` starts as a private copy. */
  project?: string;
  /** In place of `image`. */
  build?: BuildOptions;
  /** Runs once, before the first command. */
  setup?: string;
  services?: Readonly<Record<string, ServiceOptions>>;
}

export interface ChangedFile {
  /** Relative to the project. */
  path: string;
  status: 'added' | 'modified' | 'deleted' | 'renamed';
  /** The old path of a file that was renamed. */
  from?: string;
}

export interface ProjectReport {
  /** Sorted by path. */
  files: ChangedFile[];
  /** The changes that may not leave the sandbox, such as a link that leads out of the project. Absent if there are none. */
  leftOut?: { path: string; reason: string }[];
}

export interface ProjectDiff extends ProjectReport {
  /** In git's format, binary files included. */
  patch: string;
}

export interface ApplyReport extends ProjectReport {
  /** With `branch`: the commit that it is at now. */
  commit?: string;
}

/** The sandbox's private copy of the host's project. See docs/projects.md. */
export interface Project {
  /** What the sandbox has changed, committed or not, and is not in the host's working tree yet. */
  diff(): Promise<ProjectDiff>;
  /** Merges that into the host's working tree; or with `branch`, leaves the working tree alone and makes commits. */
  apply(options?: { branch?: string }): Promise<ApplyReport>;
  /** Merges the host's newer changes into the copy. */
  sync(): Promise<ProjectReport>;
}
