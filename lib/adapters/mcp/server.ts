import { McpServer, type RegisteredTool, type Transport } from '@modelcontextprotocol/server';
import type { Sandbox } from '../../index.js';
import { fields, text, timeout } from '../../options/schema.js';
import { contained } from '../../util/contain.js';
import { within } from '../../util/timing.js';
import { describeMounts, describeNetwork, describeProject, settingsOf } from '../common/surroundings.js';
import { addCodeTool } from './code-tool.js';
import { Connection } from './connection.js';
import { addExecTool } from './exec-tool.js';
import { addFileTools } from './file-tools.js';
import { addJobTools } from './job-tools.js';
import { addPortTools } from './port-tools.js';
import { toolAdder } from './tool.js';

/** Filled in by lib/build/bundle.js: a host that is bundled has no package.json of ours to read. */
declare const PACKAGE_VERSION: string;

/** The SDK's client gives up on a call after 60 s, whatever its progress. */
const DEFAULT_ANSWER_WITHIN_MS = 50_000;
const SETTINGS_WITHIN_MS = 5000;

const INSTRUCTIONS =
  "These tools all work in one sandbox. Its paths are its own, and not those of the user's machine. " +
  "Its network and its mounted folders were set by the user, as exec's description says, and no tool changes them: " +
  'if one is in the way, say so.';

const serverOptions = fields({ shell: text, answerWithinMs: timeout });

export class SandboxServer extends McpServer {
  readonly #box: Sandbox;
  readonly #exec: RegisteredTool;
  readonly #execDescription: string | undefined;

  constructor(box: Sandbox, options: unknown) {
    super({ name: 'sandkeeper', version: PACKAGE_VERSION }, { instructions: INSTRUCTIONS });
    const { shell, answerWithinMs = DEFAULT_ANSWER_WITHIN_MS } = serverOptions(options, 'options');
    const connection = new Connection(box, shell, answerWithinMs);
    const addTool = toolAdder(this, connection);
    this.#box = box;
    this.#exec = addExecTool(addTool, connection);
    this.#execDescription = this.#exec.description;
    addCodeTool(addTool, connection);
    addJobTools(addTool, connection);
    addFileTools(addTool, connection);
    addPortTools(addTool, connection);
    this.server.onclose = contained(() => connection.close());
  }

  /** Many clients never show a server's instructions to the model, but all show it the tools. */
  override async connect(transport: Transport): Promise<void> {
    const settings = (await within(SETTINGS_WITHIN_MS, settingsOf(this.#box))) ?? {};
    const sentences = [
      this.#execDescription,
      ...describeProject(settings, this.#box.key),
      ...describeMounts(settings),
      ...describeNetwork(settings),
    ];
    this.#exec.update({ description: sentences.join(' ') });
    await super.connect(transport);
  }
}
