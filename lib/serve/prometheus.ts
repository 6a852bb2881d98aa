import type { Fleet } from './sandboxes/fleet.js';

type Series = [labels: string, value: number][];

/** The server's own figures. No label names a sandbox, so they stay few and hold no secret. */
export class Metrics {
  readonly #requests = new Map<string, number>();
  #seconds = 0;

  count(target: string, status: number, seconds: number): void {
    const labels = `{target="${target}",status="${Math.floor(status / 100)}xx"}`;
    this.#requests.set(labels, (this.#requests.get(labels) ?? 0) + 1);
    this.#seconds += seconds;
  }

  text({ ledger, maxSandboxes }: Fleet, connections: number): string {
    const countOf = (state: string): number => ledger.seen.filter((entry) => entry.state === state).length;
    const byState: Series = ['starting', 'running', 'paused', 'ending'].map((state) => [
      `{state="${state}"}`,
      countOf(state),
    ]);
    const families: [name: string, help: string, series: Series][] = [
      ['sandkeeper_sandboxes', "The profile's sandboxes.", byState],
      ['sandkeeper_sandboxes_limit', 'The most sandboxes that the server allows.', [['', maxSandboxes]]],
      ['sandkeeper_snapshots', "The profile's snapshots.", [['', countOf('kept')]]],
      ['sandkeeper_connections', 'Open connections of clients.', [['', connections]]],
      ['sandkeeper_requests_total', 'Requests that have ended.', [...this.#requests]],
      ['sandkeeper_request_seconds_total', 'The time that those took.', [['', this.#seconds]]],
      ['process_resident_memory_bytes', "The server's resident memory.", [['', process.memoryUsage.rss()]]],
    ];
    const lines = families.flatMap(([name, help, series]) => [
      `# HELP ${name} ${help}`,
      `# TYPE ${name} ${name.endsWith('_total') ? 'counter' : 'gauge'}`,
      ...series.map(([labels, value]) => `${name}${labels} ${value}`),
    ]);
    return `${lines.join('\n')}\n`;
  }
}
