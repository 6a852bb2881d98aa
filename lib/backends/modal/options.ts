import { fields, listOf, matching, type Parser, text } from '../../options/schema.js';
import { HOSTED_DEFAULTS, type HostedOptions, reconnectMs } from '../hosted/options.js';

/** docs/hosted.md has every default. The token comes from `MODAL_TOKEN_ID` and `MODAL_TOKEN_SECRET`, or `~/.modal.toml`. */
export interface ModalOptions extends HostedOptions {
  /** The App that has the sandboxes. It is made if there is none. */
  app?: string;
  /** Default: `MODAL_ENVIRONMENT`, or the profile's. */
  environment?: string;
  /** Where sandboxes may run. Default: anywhere. */
  regions?: readonly string[];
}

const parse = fields({
  reconnectMs,
  app: matching(/^[\w.-]{1,63}$/, 'at most 63 letters, digits, dots, dashes and underscores'),
  environment: text,
  regions: listOf(text),
} satisfies Record<keyof ModalOptions, Parser<unknown>>);

const DEFAULTS = { ...HOSTED_DEFAULTS, app: 'sandkeeper' };

export type ModalSettings = ModalOptions & typeof DEFAULTS;

export const parseOptions = (options: unknown): ModalSettings => ({ ...DEFAULTS, ...parse(options, 'modal()') });
