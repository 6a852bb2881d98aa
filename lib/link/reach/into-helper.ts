import type { ExecStream } from '../../contract/backend.js';
import { unlessAborted } from '../../util/abort.js';
import type { Capture } from '../capture.js';
import { Wire } from '../wire/wire.js';
import { DELIVER } from './programs.js';
import { attend, type Exec, hear } from './through-exec.js';

/** Connects to the main process of a container that runs ASSIST. Undefined if that failed; `printed` then says why. */
export async function intoHelper(
  main: ExecStream,
  exec: Exec,
  printed: Capture,
  signal: AbortSignal,
): Promise<Wire | undefined> {
  let said = await unlessAborted(hear(main, printed), signal);
  if (said?.needs) {
    if ((await attend(await exec(DELIVER), printed, signal)) !== 'sent') return undefined;
    const ready = hear(main, printed);
    main.stdout.resume();
    main.stdin.write('\n');
    said = await unlessAborted(ready, signal);
  }
  // The engine's client is left to finish, so that the container removes itself.
  return said && new Wire({ stdin: main.stdin, stdout: main.stdout, kill: () => main.stdin.end() });
}
