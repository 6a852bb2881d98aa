// Daytona's volumes have no links, modes or renames, so a key's files can't live there. They are carried in and out.
import { CARRY_FILES, FIND_AGENT } from '../../link/scripts.generated.js';
import { workspaceOf } from '../../policy/identity.js';
import { RUN_DIRECTORY } from '../../policy/layout.js';
import { COMMON_LAYER, KEPT_DIRECTORY, keeperOf, LINKING, preparation, RUN_MAIN, STORE } from '../hosted/programs.js';
import type { Order } from '../hosted/provider.js';
import type { Api } from './api.js';
import type { Sandbox } from './sdk.js';

const UNFILLED = `${KEPT_DIRECTORY}/sandkeeper.unfilled`;

/** Laid over the user's image. Daytona's daemon runs as its user, and beside its entrypoint. */
export const LAYER = ['USER root', ...COMMON_LAYER, `RUN : >${UNFILLED}`, 'ENTRYPOINT ["sleep", "infinity"]'];

/** A terminal's login shell has variables that are not the sandbox's. Without the file, the sandbox is not running. */
export const PREAMBLE = `unset TERM TMOUT HISTFILE\n. ${RUN_DIRECTORY}/environment || exit\n`;

const functions = (hasStore: boolean): string =>
  [FIND_AGENT, LINKING, `_sk_unfilled=${UNFILLED} _sk_store=${hasStore ? STORE : ''}`, CARRY_FILES].join('\n');

export const mainOf = (order: Order): string =>
  [
    functions(order.storage !== undefined),
    `_sk_prepare() {\n${preparation(order)}\n}`,
    `_sk_keep() {\n${keeperOf(order)}\n}`,
    '_sk_begin',
  ].join('\n');

const PHASES = ['new', 'filling', 'running', 'saving', 'saved', 'unsaved', 'failed'] as const;

export interface Progress {
  /** Undefined if the sandbox gave no sound answer. */
  phase: (typeof PHASES)[number] | undefined;
  detail: string;
}

/** Nothing more happens in it until it is started again. */
export const isOver = ({ phase }: Progress): boolean => phase === 'saved' || phase === 'unsaved' || phase === 'failed';

/** Each step may be repeated, and only begins the work. */
export async function ask(
  api: Api,
  sandbox: Sandbox,
  step: 'look' | 'begin' | 'end',
  signal: AbortSignal,
): Promise<Progress> {
  const action = { look: '', begin: `/bin/sh -c '${RUN_MAIN}'`, end: '_sk_end' }[step];
  const script = [functions(workspaceOf(sandbox) === 'disk'), action, '_sk_tell'].join('\n');
  const said = (await api.run(sandbox, script, signal)).replace(/\p{Cc}+/gu, ' ').trim();
  const phase = PHASES.find((name) => name === said.split(' ')[0]);
  return { phase, detail: said.slice(phase?.length).trim() };
}
