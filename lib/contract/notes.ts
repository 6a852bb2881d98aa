export interface Note {
  name: string;
  text: string;
}

/** Small texts that every process of a profile shares, kept beside the keys' records. Only `update` deletes one. */
export interface Notes {
  get(name: string): Promise<string | undefined>;
  /** Sorted by name. */
  list(prefix?: string): Promise<Note[]>;
  /** Runs `change` while no other process can, and stores what it gives. Undefined is no note. */
  update(
    name: string,
    change: (text: string | undefined) => string | undefined | Promise<string | undefined>,
  ): Promise<void>;
}
