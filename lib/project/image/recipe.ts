/** All that an image is built from, but for the files of its context. */
export interface Recipe {
  /** The project, whose filtered copy holds the context. */
  root: string;
  /** A folder of it, as a byte string. */
  context: string;
  /** Its text. */
  dockerfile: string;
  args: Readonly<Record<string, string>>;
  /** A devcontainer's `postCreateCommand`. */
  setup?: string | undefined;
  warning?: string | undefined;
}
