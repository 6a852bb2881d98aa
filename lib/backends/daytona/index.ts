import type { Backend } from '../../contract/backend.js';
import { hostedBackend } from '../hosted/backend.js';
import { SdkThread } from '../hosted/thread.js';
import { type DaytonaOptions, parseOptions } from './options.js';

export type { DaytonaOptions };

const thread = new SdkThread('Daytona', () => new URL('./daytona-thread.js', import.meta.url));

/** Each sandbox is one of Daytona's. It needs the package `@daytona/sdk`; see docs/hosted.md. */
export function daytona(options?: DaytonaOptions): Backend {
  const settings = parseOptions(options);
  const { target, diskGb } = settings;
  return hostedBackend({
    ...{ name: 'daytona', thread, settings, canResume: true, fixed: { target, diskGb } },
    refuses: ({ cpus }) => ({ 'a fraction in cpus': !Number.isInteger(cpus) }),
  });
}
