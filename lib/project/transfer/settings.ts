// The copy's .git/config. It is written anew from a list of harmless settings, since any other may hold a secret.
import type { Git } from '../git/git.js';

const KEPT = [
  'user\\.(name|email)',
  'core\\.(autocrlf|eol|filemode)',
  'extensions\\.objectformat',
  'remote\\..*\\.(url|fetch)',
  'branch\\..*\\.(remote|merge)',
  'submodule\\..*\\.(url|active)',
];

/** Undefined for an address whose parts can't be told, such as a helper's. Over ssh, a user's name is no secret. */
export function withoutCredentials(address: string): string | undefined {
  const [, scheme, rest = ''] = /^([a-z][a-z0-9+.-]*):\/\/(.*)$/is.exec(address) ?? [];
  if (!scheme) return /::|:.*@/s.test(address) ? undefined : address;
  const user = /ssh/i.test(scheme) ? /^([\w.-]+)[:@]/.exec(rest.includes('@') ? rest : '')?.[1] : undefined;
  return `${scheme}://${user ? `${user}@` : ''}${rest.slice(rest.lastIndexOf('@') + 1).replace(/[?#].*/s, '')}`;
}

const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;

export async function configFor(git: Git): Promise<string> {
  const settings = await git.settings(`^(${KEPT.join('|')})$`);
  const format = settings.some(([name]) => name.startsWith('extensions.')) ? 1 : 0;
  const lines = settings.flatMap(([name, given]) => {
    const [, section, subsection, key] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/.exec(name) ?? [];
    const value = key === 'url' || key === 'remote' ? withoutCredentials(given) : given;
    // A remote may be named by its URL.
    if (value === undefined || subsection?.includes(':')) return [];
    return `[${section}${subsection === undefined ? '' : ` ${quoted(subsection)}`}]\n\t${key} = ${quoted(value)}\n`;
  });
  return `[core]\n\trepositoryformatversion = ${format}\n\tbare = false\n${lines.join('')}`;
}
