// Keeps one of Go's own releases in the user's cache. It needs no root, and installs nothing.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { waysToDownload } from './go-downloads.js';

const VERSION = 'go1.27.3';
/** SHA-256 of the zip that `go mod download golang.org/toolchain@v0.0.1-VERSION.PLATFORM` has verified. */
const HASHES = {
  'darwin-amd64': 'dc58868b55f2797ea997f3835e242c7c5da22df94f13fb06a79da1bab1cfed08',
  'darwin-arm64': '8a730f886ae5c136fc467bface49a78f332fd5aeae5ad383c1f4f858bc9dd566',
  'linux-amd64': 'af4c06478303fdd1bfb335fab86c7ccb9b12e529044a946a16a1c4bcc779f8d7',
  'linux-arm64': '0ec0774cad42ecf4df82691146ee0b10c303ea594f163acb1737baedd5cc2835',
};
const DRAFT = 'draft-';
/** A draft of this age is that of a build which was killed. */
const ABANDONED_MS = 3600_000;

export const moduleVersion = (platform) => `v0.0.1-${VERSION}.${platform}`;

const discard = (path) => fs.rmSync(path, { recursive: true, force: true });

function discardAbandoned(cache) {
  for (const name of fs.readdirSync(cache).filter((entry) => entry.startsWith(DRAFT))) {
    const changedAt = fs.statSync(join(cache, name), { throwIfNoEntry: false })?.mtimeMs;
    if (Date.now() - changedAt > ABANDONED_MS) discard(join(cache, name));
  }
}

/** As Go does it: a module can hold neither a program nor another module. */
function makeUsable(root) {
  for (const folder of ['bin', 'pkg/tool'])
    for (const name of fs.readdirSync(join(root, folder), { recursive: true }))
      fs.chmodSync(join(root, folder, name), 0o755);
  for (const folder of ['src', 'src/cmd']) fs.renameSync(join(root, folder, '_go.mod'), join(root, folder, 'go.mod'));
}

function install(download, platform, cache, root) {
  const draft = fs.mkdtempSync(join(cache, DRAFT));
  try {
    const { zip, unpack } = download(moduleVersion(platform), draft);
    const hash = createHash('sha256').update(fs.readFileSync(zip)).digest('hex');
    if (hash !== HASHES[platform]) throw new Error(`its SHA-256 is ${hash}, and should be ${HASHES[platform]}`);
    const unpacked = unpack();
    makeUsable(unpacked);
    fs.renameSync(unpacked, root);
  } finally {
    discard(draft);
  }
}

/** Its GOROOT, which is whole if it is there at all. */
export function pinnedGo(platform) {
  if (!HASHES[platform]) throw new Error(`No release is pinned for ${platform}.`);
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'sandkeeper');
  const root = join(cache, `${VERSION}.${platform}`);
  if (fs.existsSync(root)) return root;
  console.error(`Fetching ${VERSION}, once, into ${cache}`);
  try {
    fs.mkdirSync(cache, { recursive: true });
    fs.accessSync(cache, fs.constants.W_OK);
  } catch (error) {
    throw new Error(`${cache} can't be written (${error.code}). XDG_CACHE_HOME chooses another folder.`);
  }
  discardAbandoned(cache);
  const failures = [];
  for (const [way, download] of waysToDownload()) {
    try {
      install(download, platform, cache, root);
    } catch (error) {
      failures.push(`\n- ${way}: ${error.message}`);
    }
    // Another build may have finished first.
    if (fs.existsSync(root)) return root;
  }
  throw new Error(`${VERSION} could not be fetched.${failures.join('')}`);
}
