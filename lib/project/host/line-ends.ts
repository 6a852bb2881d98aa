// Where git converts a file's line ends, they are no part of a change: an editor in the sandbox may well write LF.
import { raw } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import { MEBIBYTE } from '../../util/sizes.js';
import type { Change, Version } from '../change.js';
import { within } from '../paths.js';
import type { Repository } from './repository.js';
import { type Owner, pathFor, type Source } from './source.js';

/** A larger file is not converted, since that takes several times its size in strings. */
const MAX_TEXT_BYTES = 16 * MEBIBYTE;

const isText = (version: Version | undefined): version is Version =>
  version !== undefined &&
  version.mode !== MODE.link &&
  version.data.length <= MAX_TEXT_BYTES &&
  !version.data.includes(0);

export const hasCrlf = (version: Version | undefined): boolean => isText(version) && version.data.includes('\r\n');

const withEnds = ({ mode, data }: Version, end: string): Version => ({
  mode,
  data: raw(data.toString('latin1').replace(/\r?\n/g, end)),
});

/** Whether git checks each converted file out with CRLF. One that it leaves alone is not in the map. */
async function conversionsIn({ git }: Repository, names: readonly string[]): Promise<Map<string, boolean>> {
  const input = names.map((name) => `${name}\0`).join('');
  const [settings, fields] = await Promise.all([
    git.settings('^core\\.(autocrlf|eol)$').then((pairs) => new Map(pairs)),
    git.fields(['check-attr', '--stdin', '-z', 'text', 'eol'], { input }),
  ]);
  const auto = settings.get('core.autocrlf')?.toLowerCase() ?? '';
  const [isOn, isInput] = [['true', 'yes', 'on', '1'].includes(auto), auto === 'input'];
  const conversions = new Map<string, boolean>();
  for (const [index, name] of names.entries()) {
    const [text, eol] = [fields[6 * index + 2], fields[6 * index + 5]];
    if (text === 'unset') continue;
    if (eol === 'crlf' || eol === 'lf') conversions.set(name, eol === 'crlf');
    else if (isOn || isInput) conversions.set(name, isOn);
    else if (text !== 'unspecified') conversions.set(name, settings.get('core.eol') === 'crlf');
  }
  return conversions;
}

export class LineEnds {
  readonly #conversions = new Map<string, boolean>();

  static async of(source: Source, paths: Iterable<string>): Promise<LineEnds> {
    const groups = new Map<string, { owner: Owner; paths: string[] }>();
    for (const path of paths) {
      const owner = (await source.ownersOf(path)).at(-1);
      if (!owner || owner.repository.isStandIn) continue;
      if (!groups.get(owner.place)?.paths.push(path)) groups.set(owner.place, { owner, paths: [path] });
    }
    const ends = new LineEnds();
    for (const { owner, paths: own } of groups.values()) {
      const nameOf = (path: string): string => pathFor(owner, within(source.prefix, path));
      const conversions = await conversionsIn(owner.repository, own.map(nameOf));
      for (const path of own) {
        const isCrlf = conversions.get(nameOf(path));
        if (isCrlf !== undefined) ends.#conversions.set(path, isCrlf);
      }
    }
    return ends;
  }

  /** As git would store it. */
  stored(path: string, version: Version | undefined): Version | undefined {
    return version && this.#conversions.has(path) && hasCrlf(version) ? withEnds(version, '\n') : version;
  }

  readonly shown = (change: Change): Change => ({
    ...change,
    before: this.stored(change.path, change.before),
    after: this.stored(change.path, change.after),
  });

  /** With the line ends of the file that it replaces, or else those of a checkout. */
  written(path: string, version: Version | undefined, replaced: Version | undefined): Version | undefined {
    if (!this.#conversions.has(path) || !isText(version)) return version;
    const isCrlf = isText(replaced) && replaced.data.includes('\n') ? hasCrlf(replaced) : this.#conversions.get(path);
    return isCrlf ? withEnds(version, '\r\n') : version;
  }
}
