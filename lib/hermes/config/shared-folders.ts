import { join } from 'node:path';
import type { MountOptions } from '../../contract/spec.js';

const CACHES = ['documents', 'images', 'audio', 'videos', 'screenshots', 'web', 'delegation'];

/** What hermes tells its model to look for in /root/.hermes. The rest of `cache/` may hold secrets. */
export const sharedFolders = (home: string): MountOptions[] =>
  ['skills', ...CACHES.map((name) => `cache/${name}`)].map((folder) => ({
    source: join(home, folder),
    target: `/root/.hermes/${folder}`,
    readOnly: true,
    optional: true,
  }));
