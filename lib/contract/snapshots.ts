export interface Snapshot {
  id: string;
  name: string | null;
  /** Milliseconds since the epoch. */
  createdAt: number;
  /** What it added to the disk when it was taken. */
  bytes: number;
  /** Where the sandbox had writable mounts, of which it holds nothing. Absent if it had none. */
  mounted?: string[];
}

/** What `export()` wrote, or `import()` read. */
export interface ArchiveReport {
  /** The size of the archive. */
  bytes: number;
  /** The name of the image that it needs. */
  image: string;
  /** Where the exported sandbox had writable mounts, of which it holds nothing. Absent if it had none. */
  mounted?: string[];
}
