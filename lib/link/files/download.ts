import type { DownloadReport } from '../../contract/files.js';
import type { Copy } from './copy.js';
import { EntryReader, typeOf } from './entry.js';
import { throughDraft } from './host-draft.js';
import { dropOutsideLinks } from './links.js';
import { type Download, unpackFile, unpackTree } from './unpack.js';

export interface DownloadOrder {
  maxBytes: number;
  outsideLinks: boolean;
}

/** Writes a tree's entries, or a file's entry and all that follows, to `hostPath` and nowhere else. They may be anything. */
export async function receive(
  copy: Copy,
  { maxBytes, outsideLinks }: DownloadOrder,
  chunks: AsyncIterator<Buffer, void>,
): Promise<DownloadReport> {
  const { attempt } = copy;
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

  const reader = new EntryReader(chunks, attempt);
  const first = await reader.next();
  if (first?.path !== '') throw attempt.malformed('an answer that describes no file');
  const report: DownloadReport = { linksLeftOut: [] };
  if (typeOf(first.mode) === 'directory') {
    await throughDraft(copy, true, async (draft) => {
      const { folders, withLinks } = await unpackTree(download, draft, first, reader);
      if (!outsideLinks) report.linksLeftOut = await dropOutsideLinks(copy, draft, folders, withLinks);
      return folders;
    });
  } else {
    download.checkRoom(first.size);
    await throughDraft(copy, false, async (draft) => {
      await unpackFile(download, draft, reader.contents(Infinity), first);
      return new Map();
    });
  }
  return report;
}
