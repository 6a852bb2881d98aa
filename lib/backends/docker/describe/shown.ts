import type { ShownLimits } from '../shown-limits.js';

/** The parts of `container inspect` that tell how a container was created. */
export interface Shown {
  Image: string;
  Config: {
    Image?: string;
    User?: string;
    Cmd?: string[] | null;
    Env?: string[] | null;
    /** Podman only: its client's command line. */
    CreateCommand?: string[];
  };
  HostConfig: ShownLimits & {
    ShmSize?: number;
    StorageOpt?: { size?: string } | null;
    Tmpfs?: Record<string, string> | null;
    NetworkMode?: string;
    ExtraHosts?: string[] | null;
    /** Docker only: each `--mount` as it was given. */
    Mounts?: { Source?: string; Target?: string }[] | null;
  };
  Mounts?:
    | { Type?: string; Name?: string; Source?: string; Destination?: string; Mode?: string; RW?: boolean }[]
    | null;
}

/** The value of one of our own flags, which come before any of `extraArgs`. Podman only. */
export const flagOf = ({ Config }: Shown, flag: string): string | undefined =>
  Config.CreateCommand?.find((word) => word.startsWith(`${flag}=`))?.slice(flag.length + 1);
