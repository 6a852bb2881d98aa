import { assignments, quote } from './quoting.js';
import * as script from './scripts.generated.js';

/** Seconds without a holder until the container ends; -1 is never. */
export type GraceSeconds = number;

export const RUNNER = withOwnVariables(
  [script.PLACES, script.ROOM, script.HITS, script.STATE, script.RUNNER].join('\n'),
);

export const PROCESSES = [script.ROOM, script.PROCESSES].join('\n');

const entry = assignments({ _sk_entry: script.RUNNER_ENTRY });

export const END_OF_TEXT = '#end';

/** Short, because it shows in `ps` on both sides. It runs scripts/loader.sh, which comes on stdin, and never forks. */
export const BOOTSTRAP = `_sk_read_text() { _sk_text=; while IFS= read -r _sk_line && [ "$_sk_line" != '${END_OF_TEXT}' ]; do _sk_text="$_sk_text$_sk_line\n"; done; }; _sk_read_text; eval "$_sk_text"`;

const channelBody = [
  entry,
  assignments({ _sk_runner: RUNNER, _sk_drain: [script.ROOM, script.DRAIN].join('\n') }),
  ...[script.PLACES, script.PROCESSES, script.HITS, script.LIMITS, script.FILTERS],
  assignments({ _sk_editor: script.EDITOR }),
  ...[script.ENVIRONMENT, script.UNATTENDED, script.PIPES, script.LISTENER, script.CHANNEL],
].join('\n');

/** `head` may read ahead, so nothing more may be sent until the channel has greeted. */
export function channelProgram(nonce: string, channel: string, container: string, grace: GraceSeconds): string {
  const given = { _sk_nonce: nonce, _sk_channel: channel, _sk_container: container, _sk_grace_seconds: grace };
  const program = `${assignments(given)}\n${channelBody}\n${END_OF_TEXT}\n`;
  return [`_sk_size=${Buffer.byteLength(program)}`, script.ROOM, script.LOADER, END_OF_TEXT, program].join('\n');
}

/** dash and ash can't list variables by prefix, so scripts/state.sh is told which are ours. */
function withOwnVariables(program: string): string {
  const names = new Set(program.match(/(?<=\$\{?#?)_sk_\w+|_sk_\w+(?==)/g));
  return `${assignments({ _sk_own: [...names].join(' ') })}\n${program}`;
}

export function withArguments(program: string, args: readonly (string | number)[]): string {
  return `set -- ${args.map((arg) => quote(String(arg))).join(' ')}\n${program}`;
}

/**
 * Copies its stdin to that of a waiting command, and prints a line once the two are joined.
 * It keeps its stdout open, or Kubernetes would cut off its stdin.
 */
export function feederProgram(pid: number): string {
  return `exec 3>/proc/${pid}/fd/6 && echo && PATH=$PATH:/usr/bin:/bin && exec cat 4>&1 >&3`;
}
