import type { Backend } from '../../contract/backend.js';
import { hostedBackend } from '../hosted/backend.js';
import { SdkThread } from '../hosted/thread.js';
import { type ModalOptions, parseOptions } from './options.js';

export type { ModalOptions };

const thread = new SdkThread('Modal', () => new URL('./modal-thread.js', import.meta.url));

/** Each sandbox is one of Modal's. It needs the package `modal`; see docs/hosted.md. */
export function modal(options?: ModalOptions): Backend {
  const settings = parseOptions(options);
  const fixed = { regions: settings.regions?.toSorted() };
  return hostedBackend({ name: 'modal', thread, settings, canResume: false, fixed });
}
