import { CONVERTED, type Conversion } from '../../../link/host-trees.js';
import type { Reply } from '../../../link/wire/reply.js';
import { choosesUsers, runHelper } from '../contents/helper.js';
import type { Engine } from '../engine.js';
import type { Image } from '../images.js';
import { managedMountArg } from '../mount-args.js';

const CONVERSION_MS = 60 * 60_000;

/** The files are the sandbox's root's, so it takes a helper to read them, and to see their owners as the sandbox did. */
export async function convert(engine: Engine, conversion: Conversion, signal: AbortSignal): Promise<Reply> {
  const { scope, agentFolder, images, mount, hasOwnUsers, request, input, listener } = conversion;
  const { route, settings } = engine;
  let image: Image | undefined;
  for (const name of images) image ??= await route.inspectImage(name, signal);
  if (!image) throw new Error(`the engine has no image to read its files with. Pull ${images.at(-1)}`);
  const setting = { settings, facts: await route.facts(signal), image, scope, agentFolder, memoryMb: 0 };
  const args = [
    ...(hasOwnUsers && !choosesUsers(settings.extraArgs) ? ['--userns=keep-id'] : []),
    managedMountArg(mount, CONVERTED, setting, true),
  ];
  const task = { call: 'convert', request, input: [input], listener, args, timeoutMs: CONVERSION_MS };
  return runHelper(engine, setting, task, signal);
}
