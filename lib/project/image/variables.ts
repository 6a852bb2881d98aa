// The `${...}` of a devcontainer.json. None of them gets a value from the host's environment.
import { posix } from 'node:path';
import { WORKSPACE } from '../../policy/layout.js';
import { quote } from '../../util/quote.js';

const VARIABLE = /\$\{([^}]*)\}/;
const SCOPED = /^(containerEnv|localEnv|env):(\w+)(?::(.*))?$/;

type Escape = (text: string) => string;

const asItIs: Escape = (text) => text;

/** Undefined if only the host could say. One of the container is left for a Dockerfile or a shell to fill in. */
function meaningOf(name: string, root: string, escaped: Escape): { text: string; isLeft?: true } | undefined {
  const [, scope, variable, fallback] = SCOPED.exec(name) ?? [];
  if (scope === 'containerEnv')
    return { text: `\${${variable}${fallback ? `:-${escaped(fallback)}` : ''}}`, isLeft: true };
  const known = new Map([
    ['containerWorkspaceFolder', WORKSPACE],
    ['containerWorkspaceFolderBasename', posix.basename(WORKSPACE)],
    ['localWorkspaceFolderBasename', posix.basename(root)],
  ]);
  const said = scope ? fallback : known.get(name);
  return said === undefined ? undefined : { text: escaped(said) };
}

/** For a line of a Dockerfile. Undefined if it asks for something of the host's. */
export function expand(value: string, root: string, escaped = asItIs): string | undefined {
  const parts = value
    .split(VARIABLE)
    .map((part, index) => (index % 2 === 0 ? escaped(part) : meaningOf(part, root, escaped)?.text));
  return parts.includes(undefined) ? undefined : parts.join('');
}

/** For a shell, as a script or as one word. A variable of the host counts as unset, and any other is the shell's own. */
export function expandInCommand(value: string, root: string, isWord: boolean): string {
  const escaped = isWord ? quote : asItIs;
  const parts = value.split(VARIABLE).map((part, index) => {
    if (index % 2 === 0) return escaped(part);
    const found = meaningOf(part, root, asItIs) ?? { text: SCOPED.test(part) ? '' : `\${${part}}` };
    return found.isLeft && isWord ? `"${found.text}"` : escaped(found.text);
  });
  return parts.join('');
}
