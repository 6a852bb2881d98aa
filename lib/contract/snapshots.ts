export interface Snapshot {
  id: string;
  name: string | null;
  /** Milliseconds since the epoch. */
  createdAt: number;
  /** What it added to the disk when it was taken. */
  bytes: number;
  /** Where the sandbox had writable mounts, of which it holds nothing. Absent if it had none. */
  leftOut?: string[];
}
