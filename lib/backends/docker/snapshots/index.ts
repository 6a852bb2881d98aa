import type { BackendSnapshots } from '../../../contract/backend.js';
import type { HostTrees } from '../../../link/host-trees.js';
import type { Engine } from '../engine.js';
import { valuesOf } from '../extra-args.js';
import { anatomyOf, refuseSharedProcesses } from './anatomy.js';
import { convert } from './convert.js';
import { mayLayer, unpack } from './layers.js';

export function snapshotsOf(engine: Engine): BackendSnapshots & HostTrees {
  return {
    check: () => refuseSharedProcesses(valuesOf(engine.settings.extraArgs, '--pid').at(-1)),
    anatomyOf: (container, signal) => anatomyOf(engine, container, signal),
    imageOf: async (image, signal) => (await engine.route.inspectImage(image, signal))?.id,
    convert: (conversion, signal) => convert(engine, conversion, signal),
    mayLayer: (signal) => mayLayer(engine, signal),
    unpack: (unpacking, signal) => unpack(engine, unpacking, signal),
  };
}
