// One file for each program of the run: it starts in a third of the time, and a rebuild can't disturb a long run.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { BUNDLING } from '../support/ordinary-user.js';
import { PRIVATE_ADDRESS } from './plan.js';

const PROGRAMS = ['host', 'caretaker', 'server', 'soaker'];

/** Guards that can be taken out of the bundled copy, to show that the run notices. Each edit is [file, from, to]. */
export const GUARDS = {
  'one-name': [['policy/identity.js', 'digest(24, scope, key, creation)', 'digest(24, scope, key, Math.random())']],
  'run-once': [
    [
      'supervisor/key/worker.js',
      '(held) => task(held, call.signal))',
      '(held) => task(held, call.signal).then(() => task(held, call.signal)))',
    ],
  ],
  fence: [['backends/docker/walls/raise.js', 'planFence(allowPrivate)', `planFence(['${PRIVATE_ADDRESS}'])`]],
  report: [['supervisor/teardown/stop.js', "kept === 'kept' ? 'trashed' :", "kept === 'kept' ? 'none' :"]],
  apply: [['project/apply.js', 'writeAll(folder.root, writes)', 'writeAll(folder.root, writes.slice(0, 3))']],
  trash: [['state/trash.js', 'this.#links.move(source, location)', 'rmSync(source, { recursive: true })']],
  listeners: [['util/abort.js', "signal?.removeEventListener('abort', listener)", '{}']],
  scope: [['supervisor/shared/own-containers.js', 'list(this.#scoped({})', "list({ [LABEL.managed]: '1' }"]],
  volumes: [
    ['backends/docker/remove.js', "'rm', '--volumes',", "'rm',"],
    ['backends/docker/api/containers.js', '`v=true&', '`'],
    ['supervisor/reaper/sweep.js', 'backend.removeLeftovers?.', 'backend.nothing?.'],
  ],
};

export async function bundle(folder, brokenGuards) {
  const edits = new Set(brokenGuards.flatMap((guard) => GUARDS[guard]));
  async function load({ path }) {
    let contents = await readFile(path, 'utf8');
    for (const edit of edits) {
      const [file, from, to] = edit;
      if (!path.endsWith(`/dist/${file}`) || !contents.includes(from)) continue;
      contents = contents.replace(from, to);
      edits.delete(edit);
    }
    return { contents };
  }
  await build({
    entryPoints: PROGRAMS.map((name) => fileURLToPath(new URL(`programs/${name}.js`, import.meta.url))),
    outdir: folder,
    outExtension: { '.js': '.mjs' },
    ...BUNDLING,
    plugins: [{ name: 'break-guards', setup: (hooks) => hooks.onLoad({ filter: /\/dist\/.*\.js$/ }, load) }],
  });
  if (edits.size > 0) throw new Error(`These guards are no longer where GUARDS says: ${[...edits].join('; ')}`);
  return Object.fromEntries(PROGRAMS.map((name) => [name, join(folder, `${name}.mjs`)]));
}
