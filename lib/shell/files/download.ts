import { createReadStream, lstatSync } from 'node:fs';
import type { DownloadReport } from '../../contract/files.js';
import type { Connection } from '../connection.js';
import { fromBytes } from '../quoting.js';
import { FILE_PACK, FILE_READ } from '../scripts.generated.js';
import { GREW_EXIT_CODE, Reading, stillHas, unmixed } from './changes.js';
import { type Copy, using } from './copy.js';
import { staysInside, typeOf } from './entries.js';
import { openSource } from './exchange.js';
import { type Folders, raw, throughDraft } from './host-draft.js';
import { dropOutsideLinks, parentOf } from './links.js';
import { attributesOf, type Download, unpackFile, unpackTree } from './unpack.js';

const MAX_HEADING_BYTES = 64;
const HEADING = /^([0-9a-f]+) (\d+) (-?\d+)\n/;
/** GNU's tar exits 1 for these. A file that has changed is looked at again. */
const TOLERATED = /(file changed as we read it|File removed before we read it|socket ignored)$/;
const CHANGED = /^tar: \.(\/.+): file changed as we read it$/gm;
const C_ESCAPES: Readonly<Record<string, string>> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

export interface DownloadOrder {
  maxBytes: number;
  outsideLinks: boolean;
}

/** What scripts/file-pack.sh prints, or whatever comes in its place. */
export interface Answer {
  chunks: AsyncGenerator<Buffer, void>;
  /** The same pieces of a single file. They end only if they are all of one version. */
  checkFile(pieces: AsyncIterable<Buffer>): AsyncIterable<Buffer>;
  /** Rejects if a file of the draft is a mixture of two versions. */
  checkTree(draft: string, folders: Folders): Promise<void>;
}

const tolerates = (status: number, complaint: string): boolean =>
  status === GREW_EXIT_CODE || (status === 1 && complaint.split('\n').every((line) => TOLERATED.test(line)));

/** From a name as GNU's tar quotes it, to a byte string. */
const unquoted = (name: string): string =>
  name.replace(/\\(?:([0-7]{3})|(.))/g, (_, octal: string | undefined, other: string) =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : (C_ESCAPES[other] ?? other),
  );

/** Writes the answer to `hostPath` and nowhere else. */
export async function receive(copy: Copy, order: DownloadOrder, answer: Answer): Promise<DownloadReport> {
  const [{ attempt }, { maxBytes }, { chunks }] = [copy, order, answer];
  let moved = 0;
  const download: Download = {
    ...copy,
    checkRoom(bytes) {
      if (moved + bytes > maxBytes) throw attempt.tooLarge(`over ${maxBytes} bytes`, 'Raise maxBytes, or copy less');
    },
    onMoved(bytes) {
      moved += bytes;
      copy.onMoved(bytes);
    },
  };

  let first = Buffer.alloc(0);
  while (!first.includes('\n') && first.length < MAX_HEADING_BYTES) {
    const { value } = await chunks.next();
    if (!value) break;
    first = Buffer.concat([first, value]);
  }
  const [heading, hex = '', size, seconds] = HEADING.exec(first.toString('latin1', 0, MAX_HEADING_BYTES)) ?? [];
  if (!heading) throw attempt.malformed('an answer that describes no file');
  const rest = (async function* () {
    yield first.subarray(heading.length);
    yield* chunks;
  })();

  const mode = Number.parseInt(hex, 16);
  const report: DownloadReport = { linksLeftOut: [] };
  if (typeOf(mode) === 'directory') {
    await throughDraft(copy, true, async (draft) => {
      const { folders, withLinks } = await unpackTree(download, draft, rest);
      await answer.checkTree(draft, folders);
      if (!order.outsideLinks) report.linksLeftOut = await dropOutsideLinks(copy, draft, folders, withLinks);
      return folders;
    });
  } else {
    download.checkRoom(Number(size));
    await throughDraft(copy, false, async (draft) => {
      await unpackFile(download, draft, answer.checkFile(rest), attributesOf(mode, Number(seconds) * 1000));
      return new Map();
    });
  }
  return report;
}

export async function download(connection: Connection, copy: Copy, order: DownloadOrder): Promise<DownloadReport> {
  const { located, attempt, signal } = copy;
  const program = `${FILE_PACK}\n${FILE_READ}`;
  const source = await openSource(connection, { program, args: [located, ''], attempt, tolerates }, signal);

  async function checkTree(draft: string, folders: Folders): Promise<void> {
    for (const [, name = ''] of source.tolerated?.matchAll(CHANGED) ?? []) {
      const path = unquoted(name);
      if (folders.has(path.replace(/\/$/, ''))) continue;
      const isInDraft = staysInside(path.slice(1)) && folders.has(parentOf(path));
      if (!isInDraft || !lstatSync(raw(draft + path), { throwIfNoEntry: false })?.isFile())
        throw attempt.changed(fromBytes(path.slice(1)));
      const reading = await Reading.of(createReadStream(raw(draft + path), { signal }));
      if (!(await stillHas(connection, { located: located + path, start: 0, attempt }, reading, signal)))
        throw attempt.changed(fromBytes(path.slice(1)));
    }
  }

  const checkFile: Answer['checkFile'] = (pieces) =>
    unmixed(connection, { located, start: 0, attempt }, source, pieces);
  return using(source, signal, ({ chunks }) => receive(copy, order, { chunks, checkFile, checkTree }));
}
