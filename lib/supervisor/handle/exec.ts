import type { ExecResult } from '../../contract/results.js';
import { Capture } from '../../link/capture.js';
import type { execOptions } from '../../options/call.js';
import type { Reach } from '../key/reach.js';
import { refusalsOf } from '../network/refusals.js';
import type { Draft } from './request.js';
import { withStreams } from './streams.js';

const DEFAULT_MAX_OUTPUT_BYTES = 1024 * 1024;

export async function execCommand(
  reach: Reach,
  draft: Draft,
  given: ReturnType<typeof execOptions>,
): Promise<ExecResult> {
  const { context, access } = reach;
  const startedAt = performance.now();
  const { stdin, maxOutputBytes = DEFAULT_MAX_OUTPUT_BYTES } = given;
  const stdout = new Capture(maxOutputBytes, given.onStdout);
  const stderr = new Capture(maxOutputBytes, given.onStderr);
  const worker = reach.worker();
  const ending = await withStreams(given, (callerSignal, sinks) =>
    worker.command(access, callerSignal, async (held, signal) => {
      const { link, container } = held;
      const { spec } = access.inForce.config;
      const request = { ...draft.complete(held), mergesOutput: given.mergeOutput, saves: given.shell !== false };
      const output = {
        stdout: sinks.stdout ?? ((bytes: Buffer) => stdout.push(bytes)),
        stderr: sinks.stderr ?? ((bytes: Buffer) => stderr.push(bytes)),
      };
      const run = { request, stdin, output, timeoutMs: given.timeoutMs ?? spec.timeoutMs, signal };
      const ended = await refusalsOf(link).during(() =>
        link.run({ ...run, calledAt: startedAt, hasDiskQuota: spec.diskMb > 0 }),
      );
      return { ...ended, news: context.history.takeNews(worker.hold.id, container.id) };
    }),
  );
  return {
    outcome: ending?.outcome ?? 'interrupted',
    exitCode: ending?.exitCode ?? null,
    stdout: stdout.finish(given.truncationMarker),
    stderr: stderr.finish(given.truncationMarker),
    truncated: stdout.truncated || stderr.truncated,
    droppedBytes: stdout.droppedBytes + stderr.droppedBytes,
    cwd: ending?.endCwd ?? draft.request.cwd ?? draft.request.start,
    recreated: Boolean(ending?.news),
    recreatedAs: ending?.news ?? null,
    refused: ending?.refused ?? [],
    limit: ending?.limit ?? null,
    queuedMs: ending?.queuedMs ?? performance.now() - startedAt,
    durationMs: performance.now() - startedAt,
  };
}
