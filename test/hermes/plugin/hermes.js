// A hermes home with the plug-in installed, and the real hermes on it.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { variablesFor } from '../../../fixtures/engines/api.js';
import { hermesAgent } from '../../../fixtures/hosts.js';
import { MODEL_URL } from '../../support/offline.js';

export const CLI = fileURLToPath(new URL('../../../dist/bundle/cli.js', import.meta.url));

/** The command that runs a Python file of this folder. */
export const python = (name) => [join(hermesAgent(), 'python'), fileURLToPath(new URL(name, import.meta.url))];

/** Makes a home for a profile under `root`. Gives it, and what to start hermes with. */
export function hermesHome(root, profile, engine, terminal) {
  const home = join(root, 'hermes/profiles', profile);
  mkdirSync(home, { recursive: true });
  const config = {
    model: { provider: 'custom', default: 'scripted', base_url: MODEL_URL, api_key: 'none', context_length: 200_000 },
    security: { tirith_enabled: false, allow_lazy_installs: false },
    plugins: { enabled: ['sandkeeper'] },
    terminal: { backend: 'sandkeeper', ...terminal },
  };
  writeFileSync(join(home, 'config.yaml'), JSON.stringify(config));
  const env = {
    ...(engine.private ? variablesFor(engine) : process.env),
    HOME: root,
    HERMES_HOME: home,
    // Its own plug-ins take seconds to load.
    HERMES_BUNDLED_PLUGINS: join(root, 'none'),
  };
  execFileSync(process.execPath, [CLI, 'hermes-install'], { env });
  return { home, env };
}
