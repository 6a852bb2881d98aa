import type { Readable, Writable } from 'node:stream';

export interface FileStat {
  type: 'file' | 'directory' | 'symlink' | 'other';
  size: number;
  /** The permission bits. */
  mode: number;
  mtimeMs: number;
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
  stat(path: string, options?: UserOption): Promise<FileStat>;
  /** Sorted by path. `depth` is 1 unless given, and may be Infinity. */
  list(path: string, options?: UserOption & { depth?: number }): Promise<FileEntry[]>;
  /** Makes its parents too. A folder that is there already is no error. */
  mkdir(path: string, options?: UserOption): Promise<void>;
  /** `to` is the new name. A file of that name is replaced. */
  move(from: string, to: string, options?: UserOption): Promise<void>;
  remove(path: string, options?: UserOption & { recursive?: boolean }): Promise<void>;
  /** Copies a file or a tree, which gets the name `path`. A tree is merged into a folder of that name. */
  upload(hostPath: string, path: string, options?: TransferOptions): Promise<void>;
  /** The same the other way, but without the links that lead out of the tree. */
  download(path: string, hostPath: string, options?: DownloadOptions): Promise<DownloadReport>;
  /** `end` is the last byte to read, as in node:fs. */
  createReadStream(path: string, options?: UserOption & { start?: number; end?: number }): Readable;
  /** The file is replaced when the stream finishes, and stays as it was if the stream is destroyed. */
  createWriteStream(path: string, options?: UserOption & { mode?: number }): Writable;
}
