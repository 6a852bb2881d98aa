import type { ProjectDiff } from '../contract/project.js';
import { fileOf, reportOf } from './change.js';
import { compare } from './git/compare.js';
import { hasCrlf, LineEnds } from './host/line-ends.js';
import type { Source } from './host/source.js';
import { keepingIgnored } from './host/still-ignored.js';
import { sandboxChanges } from './transfer/changes.js';
import type { Remote } from './transfer/remote.js';

export async function diff(source: Source, remote: Remote): Promise<ProjectDiff> {
  const found = await keepingIgnored(source, await sandboxChanges(source, remote));
  const withCrlf = found.changes.filter(({ before, after }) => hasCrlf(before) || hasCrlf(after));
  const { shown } = await LineEnds.of(
    source,
    withCrlf.map(({ path }) => path),
  );
  const { changes, patch } = await compare(source.scratch, found.changes, { withPatch: true, shown });
  // The files stay in the patch's order.
  return { ...reportOf([], found.leftOut), files: changes.map(fileOf), patch };
}
