// What ../plugin/connection.py and the bridge say to each other: a JSON object on each line.

/** hermes runs a copy of the plug-in, which may be older than this package. */
export const PROTOCOL = 1;

export interface ExecRequest {
  call: 'exec';
  task: string;
  image: string | null;
  command: string;
  cwd: string;
  shell: string;
  timeoutMs: number;
  /** In base64. */
  stdin: string | null;
  /** The variables that skills have asked for, with hermes' present values. */
  passthrough: Record<string, string | null>;
  /** Otherwise a tool of hermes parses the output, which must then be whole and have nothing added. */
  isForModel: boolean;
}

export interface LifecycleRequest {
  call: 'release' | 'stop' | 'reset';
  task: string;
}

export type Call = ExecRequest | LifecycleRequest | { call: 'describe' };

/** `cancel` has the id of the command to kill, and no reply of its own. */
export type Request = { id: number } & (Call | { call: 'cancel' });

export interface Log {
  log: string;
  isWarning: boolean;
}

export type Reply = { id: number; result: object } | { id: number; error: string } | Log;
