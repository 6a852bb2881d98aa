import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export const AGENT_SOURCE = 'lib/agent';

const isCompiled = (path) => /(?<!_test)\.(go|sh|mod)$/.test(path);

/** Tells one agent from another. It follows from the source alone, so that both architectures share it. */
export function buildId() {
  const hash = createHash('sha256');
  for (const path of readdirSync(AGENT_SOURCE, { recursive: true }).filter(isCompiled).sort())
    hash.update(`${path}\0`).update(readFileSync(join(AGENT_SOURCE, path)));
  return hash.digest('hex').slice(0, 16);
}
