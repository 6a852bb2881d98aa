import type { Readable, Writable } from 'node:stream';

export interface FileStat {
  type: 'file' | 'directory' | 'symlink' | 'other';
  size: number;
  /** The permission bits. */
  mode: number;
  mtimeMs: number;
  /** This and the next two come only with the option `details`. A name, or else the number. */
  owner?: string;
  group?: string;
  /** Of a symbolic link. `type` is that of what it leads to, and null if that is nothing. */
  link?: { target: string; type: FileStat['type'] | null };
}

/**
 * `path` starts from the watched folder. A rename is `renamed` under the old name and `created` under the new, and `chmod`
 * is any change of mode, owner or time. What a new folder holds may be `created` twice. After `overflow`, changes are missing.
 */
export type FileChange =
  | { type: 'created' | 'written' | 'removed' | 'renamed' | 'chmod'; path: string; isFolder: boolean }
  | { type: 'overflow' };

/** A sandbox may have 16 at once, each of up to 8,192 folders. */
export interface FileWatch {
  /** Resolves on close(). It rejects if the folder or the sandbox is gone, or past a limit. Nobody has to await it. */
  ended: Promise<void>;
  close(): Promise<void>;
}

export interface FileEntry extends FileStat {
  /** Relative to the folder that was listed. */
  path: string;
}

export interface UserOption {
  /** `'root'` or the name of a user in the sandbox, for this call only. Refused where the sandbox's own `user` is set. */
  user?: string;
}

export interface TransferOptions extends UserOption {
  signal?: AbortSignal;
  /** Told how many bytes have moved so far. */
  onProgress?: (bytes: number) => unknown;
}

export interface DownloadOptions extends TransferOptions {
  /** 10 GiB unless given. */
  maxBytes?: number;
  /** Makes the links that lead out of the copy too. Whatever follows one then reaches the host's own files. */
  outsideLinks?: boolean;
}

/** A symbolic link that leads out of a tree, or could. */
export interface OutsideLink {
  /** Relative to the tree. */
  path: string;
  target: string;
}

export interface DownloadReport {
  /** Sorted by path. */
  linksLeftOut: OutsideLink[];
}

/** A relative path starts from the default shell's directory. See docs/files.md. */
export interface Files {
  /** Describes a link, and not what it leads to. */
  stat(path: string, options?: UserOption & { details?: boolean }): Promise<FileStat>;
  /** Sorted by path. `depth` is 1 unless given, and may be Infinity. */
  list(path: string, options?: UserOption & { depth?: number; details?: boolean }): Promise<FileEntry[]>;
  /** Makes its parents too. A folder that is there already is no error. */
  mkdir(path: string, options?: UserOption): Promise<void>;
  /** `to` is the new name. A file of that name is replaced. */
  move(from: string, to: string, options?: UserOption): Promise<void>;
  remove(path: string, options?: UserOption & { recursive?: boolean }): Promise<void>;
  /** Resolves once every later change in the folder will be told. A listener that throws ends the watch. */
  watch(
    path: string,
    onChange: (change: FileChange) => unknown,
    options?: UserOption & { recursive?: boolean },
  ): Promise<FileWatch>;
  /** Copies a file or a tree, which gets the name `path`. A tree is merged into a folder of that name. */
  upload(hostPath: string, path: string, options?: TransferOptions): Promise<void>;
  /** The same the other way, but without the links that lead out of the tree. */
  download(path: string, hostPath: string, options?: DownloadOptions): Promise<DownloadReport>;
  /** `end` is the last byte to read, as in node:fs. */
  createReadStream(path: string, options?: UserOption & { start?: number; end?: number }): Readable;
  /** The file is replaced when the stream finishes, and stays as it was if the stream is destroyed. */
  createWriteStream(path: string, options?: UserOption & { mode?: number }): Writable;
}
