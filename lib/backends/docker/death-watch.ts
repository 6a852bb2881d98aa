import type { DeathWatch, ExecStream } from '../../contract/backend.js';
import { openStream } from '../../host/subprocess.js';
import { DEATH_WATCH } from '../../link/scripts.generated.js';
import { NEVER } from '../../util/abort.js';
import type { Client } from './client.js';
import { removeArgs } from './remove.js';

/** One `sh` that waits for the end of its input, which the kernel gives it however this process ends. */
export function watchForDeath(client: Client): DeathWatch {
  let watcher: Promise<ExecStream> | undefined;
  let stream: ExecStream | undefined;
  const start = async (): Promise<ExecStream> => {
    const removal = client.command(removeArgs(await client.isPodman(NEVER), true));
    const args = ['-c', DEATH_WATCH, 'sandkeeper-death-watch', removal.file, ...removal.args];
    stream = await openStream({ ...removal, file: '/bin/sh', args });
    return stream;
  };
  return {
    async update(names) {
      if (!watcher && names.length === 0) return;
      if (!watcher) {
        watcher = start();
        const forget = (): void => {
          watcher = undefined;
          stream = undefined;
        };
        watcher.then(({ closed }) => closed).then(forget, forget);
      }
      // An exit handler's update is written now or never.
      (stream ?? (await watcher)).stdin.write(`${names.join(' ')}\n`);
    },
    end: () => void watcher?.then(({ stdin }) => stdin.end()).catch(() => {}),
  };
}
