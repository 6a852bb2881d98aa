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

export interface StoredSnapshot extends Snapshot {
  /** Its place among the key's snapshots, which no clock can change. */
  number: number;
  /** The name of the image that the sandbox was made from. */
  image: string;
  /** The backend's own account of it. */
  contents: unknown;
}
