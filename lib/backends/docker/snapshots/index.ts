import type { BackendSnapshots } from '../../../contract/backend.js';
import type { Engine } from '../engine.js';
import { valuesOf } from '../extra-args.js';
import { apply } from './apply.js';
import { capture } from './capture.js';
import { readContents, refuseUnreachable } from './parts.js';
import { stage } from './stage.js';

/** Snapshots are plain files in the state directory. No image is ever made: docs/snapshots.md says why. */
export function copierOf(engine: Engine): BackendSnapshots {
  const { extraArgs } = engine.settings;
  return {
    check: () => refuseUnreachable(extraArgs.runtime, valuesOf(extraArgs, '--pid').at(-1)),
    capture: (job, signal) => capture(engine, job, signal),
    stage: (job, signal) => stage(engine, job, signal),
    imageOf: async ({ contents }, signal) =>
      (await engine.route.inspectImage(readContents(contents).imageId, signal))?.id,
    apply: (job, signal) => apply(engine, job, signal),
  };
}
