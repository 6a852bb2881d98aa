import { AGENT_BUILD } from '../../../link/scripts.generated.js';
import { countIn, listIn, replyIn, textIn } from '../../../link/wire/reply.js';
import type { Account } from '../../../policy/accounts.js';
import { digest } from '../../../policy/identity.js';
import { type RequestWithNotes, readImageNote, writeImageNote } from '../../../state/image-notes.js';
import { unlessAborted } from '../../../util/abort.js';
import { parseJson } from '../../../util/json.js';
import { MEBIBYTE } from '../../../util/sizes.js';
import type { Client } from '../client.js';
import type { Engine } from '../engine.js';
import type { Launch } from '../launch.js';
import { runHelper, settingOf } from './helper.js';

const SCAN_MS = 120_000;
const MOST_ENTRIES = 64;
const MOST_REMEMBERED = 64;
/** For one folder. All of them must fit in one variable, with the keeper. */
export const MOST_INLINE_BYTES = 14_000;

/** As the agent reads and writes it. `mode` has the type too, and `content`, in base64, is a link's target. */
export type ImageEntry = Record<'path' | 'content', string> & Record<'mode' | 'uid' | 'gid' | 'modified', number>;

export interface ImageFolder {
  /** With no link in it. */
  realPath: string;
  mode: number;
  uid: number;
  /** Parents come first. Undefined if they are too many or too odd to be part of a container's command. */
  entries: ImageEntry[] | undefined;
  sizeMb: number;
}

export interface ImageScan {
  accounts: Account[];
  /** Those that exist. */
  folders: Map<string, ImageFolder>;
}

function toAccount(value: unknown): Account {
  const { name, uid, gid, home } = replyIn(value);
  return { name: textIn(name), uid: countIn(uid), gid: countIn(gid), home: textIn(home) };
}

function toEntry(value: unknown): ImageEntry {
  const { path, content, mode, uid, gid, modified } = replyIn(value);
  const numbers = { mode: countIn(mode), uid: countIn(uid), gid: countIn(gid), modified: countIn(modified) };
  return { path: textIn(path), content: textIn(content, 2 * MOST_INLINE_BYTES), ...numbers };
}

function toFolder(value: unknown): [string, ImageFolder] {
  const { path, realPath, mode, uid, entries: listed, bytes } = replyIn(value);
  const entries = listed ? listIn(listed, MOST_ENTRIES).map(toEntry) : undefined;
  const sizeMb = Math.floor(countIn(bytes) / MEBIBYTE);
  return [textIn(path), { realPath: textIn(realPath), mode: countIn(mode), uid: countIn(uid), entries, sizeMb }];
}

const remembered = new Map<string, string>();
const scanning = new WeakMap<Client, Map<string, Promise<unknown>>>();

/** Keys that start together share one scan. If its caller gives up, the next one takes over. */
async function scanOnce(
  client: Client,
  name: string,
  scan: () => Promise<string>,
  signal: AbortSignal,
): Promise<string> {
  const pending = scanning.get(client) ?? new Map<string, Promise<unknown>>();
  scanning.set(client, pending);
  for (let other = pending.get(name); other; other = pending.get(name)) await unlessAborted(other, signal);
  const known = remembered.get(name);
  if (known !== undefined) return known;
  const work = scan()
    .then((text) => {
      if (remembered.size >= MOST_REMEMBERED) remembered.clear();
      remembered.set(name, text);
      return text;
    })
    .finally(() => pending.delete(name));
  pending.set(
    name,
    work.catch(() => {}),
  );
  return work;
}

/** An image's id fixes its content, so this costs a container once, and not for each key. */
export async function scanImage(
  engine: Engine,
  launch: Launch,
  paths: readonly string[],
  signal: AbortSignal,
): Promise<ImageScan> {
  const request = { folders: paths, mostEntries: MOST_ENTRIES, mostBytes: MOST_INLINE_BYTES };
  const task = { call: 'scan', request, args: [], timeoutMs: SCAN_MS };
  const name = digest(32, launch.image.id, launch.settings.extraArgs.platform, AGENT_BUILD, JSON.stringify(request));
  const { imageNotes }: RequestWithNotes = launch.request;
  const scan = async (): Promise<string> => {
    const noted = imageNotes && (await readImageNote(imageNotes, name));
    const text = noted || JSON.stringify(await runHelper(engine, settingOf(launch), task, signal));
    if (imageNotes && !noted) await writeImageNote(imageNotes, name, text);
    return text;
  };
  const { accounts, folders } = replyIn(parseJson(await scanOnce(engine.client, name, scan, signal)));
  return {
    accounts: listIn(accounts, Infinity).map(toAccount),
    folders: new Map(listIn(folders, paths.length).map(toFolder)),
  };
}
