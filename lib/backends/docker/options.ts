import { resolveHostPath } from '../../policy/mounts.js';
import { boolean, expectedQuietly, fields, listOf, mapOf, type Parser, text } from '../../policy/schema.js';

export interface DockerOptions {
  /** A path, or a bare name to look for on PATH. */
  binary?: string;
  /** Appended to the engine's `run`. They can't displace the container's name or sandkeeper's labels. */
  extraArgs?: readonly string[];
  /** For a host that is itself in a container: folders as it sees them, and the same as the engine sees them. */
  pathMap?: Readonly<Record<string, string>>;
  /** Leaves out the init and no-new-privileges, which Snap's Docker rejects. */
  snapCompat?: boolean;
}

export type EngineSettings = Required<Omit<DockerOptions, 'binary'>>;

const argument: Parser<string> = (value, path) => {
  if (typeof value === 'string' && !value.includes('\0')) return value;
  throw expectedQuietly(path, 'a string without NUL characters', value);
};

export const dockerOptions = fields({
  binary: text,
  extraArgs: listOf(argument),
  pathMap: mapOf((value, path) => resolveHostPath(text(value, path)), text),
  snapCompat: boolean,
} satisfies Record<keyof DockerOptions, Parser<unknown>>);

/** Translates by the longest folder that holds the path. */
export function enginePath(path: string, pathMap: EngineSettings['pathMap']): string {
  const withSlash = (folder: string): string => folder.replace(/\/?$/, '/');
  const [match] = Object.entries(pathMap)
    .filter(([ours]) => withSlash(path).startsWith(withSlash(ours)))
    .sort(([a], [b]) => b.length - a.length);
  if (!match) return path;
  const rest = path.slice(withSlash(match[0]).length);
  return rest === '' ? match[1] : withSlash(match[1]) + rest;
}
