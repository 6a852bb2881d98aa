// Modal mounts a volume neither on /root nor on a folder that has files, so the kept folders are links into it.
import { FIND_AGENT, GATHER_FOLDERS } from '../../link/scripts.generated.js';
import { RUN_DIRECTORY } from '../../policy/layout.js';
import { FOLDERS, keeperOf, LINKING, preparation, STORE } from '../hosted/programs.js';
import type { Order } from '../hosted/provider.js';

export const BORN = `${RUN_DIRECTORY}/born`;

const FUNCTIONS = [
  FIND_AGENT,
  LINKING,
  `_sk_each_folder() { ${FOLDERS.map(({ folder, target }) => `"$1" ${STORE}/${folder} ${target}`).join(' && ')}; }`,
  GATHER_FOLDERS,
].join('\n');

export const mainOf = (order: Order): string =>
  [
    `(PATH=/usr/bin:/bin:$PATH && mkdir -p ${RUN_DIRECTORY} && date +%s >${BORN})`,
    FUNCTIONS,
    order.storage ? `[ -d ${STORE} ] && _sk_each_folder _sk_link && _sk_link_workdir || exit` : '',
    preparation(order),
    `_sk_keep() {\n${keeperOf(order)}\n}`,
    order.storage ? '_sk_keep_and_save' : '_sk_keep',
  ].join('\n');

/** It may be repeated. One that `retries` has a save that failed earlier tried again. */
export const endProgram = (retries: boolean): string =>
  ['PATH=/usr/bin:/bin:$PATH', FUNCTIONS, retries ? 'rm -f "$_sk_run/outcome"' : '', '_sk_end'].join('\n');
