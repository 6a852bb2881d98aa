import { seedingProgram, TRUST_PROGRAM } from '../../../link/reach/programs.js';
import { isOwnInit, isWithin } from '../../../policy/layout.js';
import { quote } from '../../../util/quote.js';
import { valuesOf } from '../extra-args.js';
import type { Launch } from '../launch.js';
import { mountsToOwn } from '../mount-owner.js';
import type { Seeding } from './seed.js';
import type { Storage } from './storage.js';

/** How a container begins: its seeds, then the image's entrypoint if that is run, then the keeper. */
export interface Startup {
  env: Readonly<Record<string, string>>;
  flags: string[];
  /** The end of the command line, from the image on. */
  main: string[];
}

/** What runs from a variable is out of sight of `pgrep -f`. */
const FROM_VARIABLE = ['-c', 'eval "$_SANDKEEPER_KEEPER"'];

export function startupOf(launch: Launch, storage: Storage, { seeds, helper }: Seeding): Startup {
  const { request, settings, image } = launch;
  const { spec } = request;
  const workdir = settings.extraArgs.workdir ?? image.workdir;
  const env = {
    ...request.env,
    ...(storage.setsHome && { HOME: storage.user.home }),
    _SANDKEEPER_WORKDIR: workdir,
    _SANDKEEPER_MOUNTED: mountsToOwn(launch)
      .map(({ target }) => target)
      .join('\n'),
    _SANDKEEPER_FOLDERS: storage.userFolders.join(':'),
  };
  const flags = helper ? [`--volumes-from=${helper.name}:ro`] : [];
  const keeper = `${TRUST_PROGRAM}\n${request.keeper}`;
  const seeding = seeds.length > 0 ? seedingProgram({ seeds, mounts: storage.otherTargets }) : '';
  const inShell = (script: string, directory: string, args: readonly string[] = []): Startup => ({
    env: { ...env, _SANDKEEPER_KEEPER: seeding + script },
    flags: [...flags, `--workdir=${directory}`],
    main: ['--entrypoint=/bin/sh', spec.image, ...FROM_VARIABLE, ...args],
  });

  // The engine would make the image's directory, in the workspace if that is where it lies.
  if (spec.entrypoint !== 'image' && !isOwnInit(image.entrypoint)) return inShell(keeper, '/');
  // An entrypoint may clear the environment, so there the keeper is an argument.
  if (seeding === '' || valuesOf(settings.extraArgs, '--entrypoint').length > 0) {
    return { env, flags, main: [spec.image, '/bin/sh', '-c', seeding + keeper] };
  }
  // Made by the engine, a directory in one of our mounts would stand in the way of the image's.
  const isOurs = [...storage.folders, ...storage.tmpfs].some(({ target }) => isWithin(workdir, target));
  const enter = `[ -d ${quote(workdir)} ] || "$_sk_agent" furnish ${quote(workdir)}\ncd ${quote(workdir)}`;
  const entrypoint = ['sh', ...image.entrypoint, '/bin/sh', '-c', keeper];
  return inShell(`${enter}\nunset _SANDKEEPER_KEEPER\nexec "$@"`, isOurs ? '/' : workdir, entrypoint);
}
