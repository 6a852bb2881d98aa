// A history's entries, joined up: each call and fault with its end, and each host with its script and its death.

/** A call that has no answer can take effect this long after its host has died: its engine's client lives on. */
const AFTERLIFE_MS = 30_000;

/** Whether a call did what it was asked. */
const isAcknowledged = ({ error, result }) => !error && result !== false && [undefined, 0].includes(result?.exitCode);

export function storyOf(entries) {
  const all = (wanted) => entries.filter(({ type }) => type === wanted);
  const ends = new Map(all('end').map((end) => [end.id, end]));
  const deaths = new Map(all('death').map((death) => [death.host, death]));
  const hosts = new Map(all('host').map(({ host, script }) => [host, { ...script, death: deaths.get(host) }]));

  /** `endedAt` is when it was answered, and `overAt` when it can do no more: a call that fails may be retried. */
  function spanOf(entry) {
    const end = ends.get(entry.id);
    const { profile, death } = hosts.get(entry.host) ?? {};
    const isOver = end && (entry.type === 'fault' || !end.error);
    const overAt = isOver ? end.at : (death?.at ?? Infinity) + AFTERLIFE_MS;
    return {
      ...end,
      ...entry,
      profile,
      endedAt: end?.at,
      overAt,
      acknowledged: end !== undefined && isAcknowledged(end),
    };
  }

  const calls = all('call').map(spanOf);
  for (const call of calls) {
    call.sandbox = `${call.profile}/${call.key}`;
    if (call.call !== 'exec' || !call.acknowledged) continue;
    const [id, container, flavour] = call.result.stdout.trim().split(' ');
    call.saw = { id, creation: container?.split('.')[1], flavour };
  }
  return {
    all,
    hosts: [...hosts.values()],
    faults: all('fault').map(spanOf),
    calls,
    callsOf: (...names) => calls.filter(({ call }) => names.includes(call)),
  };
}

export const acknowledgedWrites = ({ callsOf }) =>
  callsOf('exec', 'writeFile').filter(({ profile, acknowledged }) => profile === 'keeping' && acknowledged);

export const overlaps = (cause, call) => cause.at <= call.endedAt && cause.overAt >= call.at;
