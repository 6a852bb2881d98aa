import { RUN_DIRECTORY } from '../../policy/layout.js';
import type { Watch } from '../../policy/lifecycle.js';
import { quote } from '../../util/quote.js';
import * as script from '../scripts.generated.js';

const FINDING = `_sk_build=${script.AGENT_BUILD}\n${script.FIND_AGENT}`;

export const JOIN = [FINDING, script.RECEIVE_AGENT, script.JOIN].join('\n');

/** For a container of an older release, whose variables don't say which folders are the user's. */
export const joinWithMountsProgram = (folders: readonly string[]): string =>
  `[ "\${_SANDKEEPER_MOUNTED+given}" ] || export _SANDKEEPER_MOUNTED=${quote(folders.join('\n'))}\n${JOIN}`;

export const joinAsProgram = (user: string): string =>
  [`export _SANDKEEPER_GUEST=${quote(user)}`, FINDING, script.RECEIVE_AGENT, script.JOIN_AS_ROOT].join('\n');

/** A helper container's main process, and the exec that brings it the agent if it asks. */
export const ASSIST = [FINDING, script.ASSIST].join('\n');
export const DELIVER = [
  FINDING,
  script.RECEIVE_AGENT,
  'PATH=$PATH:/usr/bin:/bin',
  '_sk_receive_agent "$_sk_run" && exec "$_sk_agent" install',
].join('\n');

/** A pod's init container, and the exec that is a helper in it. */
export const awaitWallsProgram = (seconds: number): string =>
  [`_sk_patience=${seconds}`, `_sk_run=${RUN_DIRECTORY}`, script.AWAIT_WALLS].join('\n');
export const ASSIST_IN_EXEC = [
  FINDING,
  '_sk_find_agent "$_sk_build" "$_sk_run" && exec "$_sk_agent" assist',
  DELIVER,
].join('\n');

/** It writes in /etc, so a backend runs it as the container starts only where that is not the host's. */
export const TRUST_PROGRAM = `${script.TRUST_REPOSITORIES}\n_sk_trust_repositories 2>/dev/null`;

/** For a main process: sets `_sk_agent`, or ends the shell if no host has sent the agent in time. */
export function awaitAgentProgram(seconds: number): string {
  return [`_sk_patience=${seconds}`, script.FIND_AGENT, script.AWAIT_AGENT].join('\n');
}

export function keeperProgram(watch: Watch): string {
  return `${awaitAgentProgram(watch.claim)}\nexec "$_sk_agent" keep ${quote(JSON.stringify(watch))}`;
}

/** For a main process, before anything else. It leaves `_sk_agent` set. */
export function seedingProgram(plan: object): string {
  return `${awaitAgentProgram(60)}\n"$_sk_agent" sow ${quote(JSON.stringify(plan))} || exit\n`;
}

export function prepareUserProgram(folders: readonly string[]): string {
  const trusting = `[ "\${_SANDKEEPER_FOLDERS+given}" ] && {\n${TRUST_PROGRAM}\n}`;
  const words = `set -- prepare ${folders.map(quote).join(' ')}`;
  return [trusting, words, FINDING, script.RECEIVE_AGENT, script.AS_ROOT].join('\n');
}
