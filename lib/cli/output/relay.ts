import { fstatSync, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import type { Output } from '../../link/command.js';

/** Reached only by a command that is being killed, whose output can't be held back. */
const MAX_UNSENT_BYTES = 16 * 1024 * 1024;

/** This process's stdin; nothing for /dev/null, since a stream costs an exec of its own. */
export function standardInput(): Readable | undefined {
  const input = fstatSync(0);
  return input.isCharacterDevice() && input.rdev === statSync('/dev/null').rdev ? undefined : process.stdin;
}

/** Returns a promise while the reader is behind, which holds the command back. */
function relayTo(stream: NodeJS.WriteStream, stopped: AbortSignal): (bytes: Buffer) => Promise<void> | undefined {
  let drained: Promise<void> | undefined;
  let carryOn = (): void => {};
  stream.on('drain', () => carryOn());
  stopped.addEventListener('abort', () => carryOn());
  return (bytes) => {
    if (!stream.writable || stream.writableLength > MAX_UNSENT_BYTES) return undefined;
    if (stream.write(bytes) || stopped.aborted) return undefined;
    drained ??= new Promise((resolve) => {
      carryOn = () => {
        drained = undefined;
        resolve();
      };
    });
    return drained;
  };
}

/** Passes a command's bytes on as they are. Once `stopped` has aborted, it waits for no reader. */
export function standardOutput(stopped: AbortSignal): Output {
  return { stdout: relayTo(process.stdout, stopped), stderr: relayTo(process.stderr, stopped) };
}
