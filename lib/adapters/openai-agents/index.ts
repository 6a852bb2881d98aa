import type { Editor, Shell, ShellAction, ShellOutputResult, ShellResult } from '@openai/agents-core';
import {
  type Manifest,
  normalizeSandboxClientCreateArgs,
  type SandboxClient,
  type SandboxClientCreateArgs,
} from '@openai/agents-core/sandbox';
import type { Sandbox } from '../../index.js';
import { withNotes } from '../common/endings.js';
import { BaseDirectory } from '../common/files.js';
import { Notices } from '../common/notices.js';
import { Order } from '../common/order.js';
import { editorFor } from './editor.js';
import { checkManifest, unsupported, withChanges } from './manifest.js';
import { openSession } from './session.js';

const DEFAULT_ROOT = '/workspace';
const MOST_OUTPUT_BYTES = 1024 * 1024;

async function runShell(box: Sandbox, notices: Notices, action: ShellAction): Promise<ShellResult> {
  const { commands, timeoutMs, maxOutputLength } = action;
  const maxOutputBytes = Math.min(maxOutputLength ?? Infinity, MOST_OUTPUT_BYTES);
  const options = { shell: false as const, timeoutMs: timeoutMs || undefined, maxOutputBytes, truncationMarker: true };
  const output: ShellOutputResult[] = [];
  for (const command of commands) {
    const result = await box.exec(command, options);
    output.push({
      stdout: result.stdout,
      stderr: withNotes(result.stderr, await notices.after(result)),
      outcome: result.outcome === 'timeout' ? { type: 'timeout' } : { type: 'exit', exitCode: result.exitCode },
    });
    if (result.outcome !== 'exited') break;
  }
  return { output, maxOutputLength };
}

/** The sandbox `client` of a run; and for a plain `Agent`, the `shell` of `shellTool` and the `editor` of `applyPatchTool`. */
export function toOpenAiAgents(
  box: Sandbox,
): SandboxClient & Required<Pick<SandboxClient, 'create' | 'resume'>> & Shell & Editor {
  const [base, notices, order] = [new BaseDirectory(box), new Notices(box), new Order()];
  const create = async (args?: SandboxClientCreateArgs | Manifest) => {
    const { manifest, snapshot } = normalizeSandboxClientCreateArgs(args);
    if (snapshot && snapshot.type !== 'noop') throw unsupported('a snapshot spec', 'Use box.snapshot().');
    checkManifest(manifest);
    const root = manifest.root === DEFAULT_ROOT ? await base.path() : manifest.root;
    return openSession(box, withChanges(manifest, { root }));
  };

  return {
    backendId: 'sandkeeper',
    create,
    resume: ({ manifest }) => create({ manifest }),
    // The key finds the sandbox again, so a saved run holds nothing of ours, and can't point at another's sandbox.
    serializeSessionState: async () => ({}),
    serializedSessionStateRequiresFreshCreation: true,
    run: (action) => order.afterFileCalls().then(() => runShell(box, notices, action)),
    ...editorFor(box, order, (path) => base.resolve(path)),
  };
}
