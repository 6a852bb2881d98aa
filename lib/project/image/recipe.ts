import { invalid } from '../../options/schema.js';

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

/** An applied change may have pointed the build at a file of secrets, which the engine's complaint would quote. */
export function checkDockerfile(text: string, path: string): string {
  if (/^\s*FROM\s/im.test(text)) return text;
  throw invalid(`${path} has no FROM line, so it is no Dockerfile. Mend it, and save it as UTF-8.`);
}
