import type { ServiceOptions } from '../../contract/project.js';
import { isServiceId, serviceId } from '../../link/jobs.js';
import { unlessAborted } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { formatDuration } from '../../util/durations.js';
import { pause } from '../../util/timing.js';
import { type Readying, requestFor, tailOf } from './request.js';

const PORT_WAIT_MS = 60_000;
/** By then it has had about four seconds. */
const MOST_FAILED_STARTS = 5;
const pollDelay = backoff(10, 250, 1.5);

type Service = ServiceOptions & { name: string; id: string };

const servicesOf = ({ want }: Readying): Service[] =>
  Object.entries(want.config.spec.services ?? {}).map(([name, service]) => ({
    ...service,
    name,
    id: serviceId(name, service.command),
  }));

/** Says why not, if the port does not come to listen. */
async function start(
  readying: Readying,
  { id, command, port }: Service,
  restarts: boolean,
): Promise<string | undefined> {
  const [{ jobs, ports }, { signal }] = [readying.held.link, readying.want];
  await jobs.serve(id, requestFor(readying, command), restarts, signal);
  const deadline = performance.now() + PORT_WAIT_MS;
  for (let looks = 1; port !== undefined && !(await unlessAborted(ports.isListening(port), signal)); looks++) {
    const job = (await jobs.list(signal)).find((other) => other.id === id);
    if (restarts ? (job?.failures ?? 0) >= MOST_FAILED_STARTS : job?.state !== 'running') return 'it keeps ending';
    if (performance.now() > deadline) return `${formatDuration(PORT_WAIT_MS)} have passed`;
    await pause(pollDelay(looks), signal);
  }
  return undefined;
}

/** Ends the services that the settings no longer have. */
export async function retireServices(readying: Readying): Promise<void> {
  const [{ jobs }, { signal, config }] = [readying.held.link, readying.want];
  if (!config.spec.services) return;
  const wanted = servicesOf(readying).map(({ id }) => id);
  const retired = (await jobs.list(signal)).filter(
    ({ id, state }) => isServiceId(id) && !wanted.includes(id) && state !== 'killed',
  );
  for (const { id } of retired.slice(0, 64)) await jobs.control('kill', id, signal);
}

/** The setup may need a server, or a server the setup. So each gets one try first, and none starts in the middle of it. */
export async function tryServers(readying: Readying): Promise<void> {
  const servers = servicesOf(readying).filter(({ port }) => port !== undefined);
  await Promise.all(servers.map((server) => start(readying, server, false)));
}

/** One that fails is only a warning, since it takes a command to mend it. */
export async function startServices(readying: Readying): Promise<void> {
  const startOne = async (service: Service): Promise<void> => {
    const why = await start(readying, service, true);
    if (why === undefined) return;
    const { output } = await readying.held.link.jobs.logs(service.id, 0, readying.want.signal);
    readying.warn(
      `The service ${service.name} is not listening on port ${service.port}: ${why}. Commands run without it. Its log ends with:\n${tailOf(output)}`,
    );
  };
  await Promise.all(servicesOf(readying).map(startOne));
}
