import type { SupervisorOptions } from '../../contract/api.js';
import { expected, numberWhere, type Parser } from '../../options/schema.js';
import type { HermesConfig, HermesConfigOptions } from '../types.js';
import { dockerOptions, variableNames } from './docker-options.js';
import { HermesHome } from './home.js';
import { localOptions } from './local-options.js';
import { numberOf, scalar } from './spellings.js';

const backendName: Parser<'docker' | 'local'> = (value, path) => {
  const name = scalar(value, path).toLowerCase();
  if (name === 'docker' || name === 'local') return name;
  if (name === 'sandkeeper') return 'docker';
  const hint = ' For Podman, choose docker and set HERMES_DOCKER_BINARY=podman.';
  throw expected(path, '"sandkeeper", "docker" or "local", the backends of hermes that sandkeeper has', value, hint);
};

const timeout = numberOf(
  'seconds',
  numberWhere('above 0 seconds', (value) => value > 0),
);

/** What the command line's flags lay over the configuration. */
interface Overrides {
  /** Sets hermes' own choice of backend aside. */
  inContainers?: boolean;
  stateDir?: string;
}

export async function load(
  given: HermesConfigOptions | undefined,
  { inContainers, stateDir }: Overrides = {},
): Promise<HermesConfig> {
  const warnings = new Set<string>();
  const home = await HermesHome.open(given, (message) => warnings.add(message));
  const isLocal = !inContainers && home.terminal.get('backend', backendName) === 'local';
  const { sandbox, ...ofBackend } = isLocal ? localOptions(home) : await dockerOptions(home, stateDir);
  const options: SupervisorOptions = {
    profile: home.profile,
    stateDir: home.stateDir,
    ...ofBackend,
    sandbox: {
      ...sandbox,
      timeoutMs: Math.ceil((home.terminal.get('timeout', timeout) ?? 180) * 1000),
      passthroughEnv: variableNames(home, 'env_passthrough'),
    },
    retention: { idleMs: home.idleMs },
    hostEnv: home.hostEnv,
  };
  return { options, warnings: [...warnings], sources: home.sources };
}
