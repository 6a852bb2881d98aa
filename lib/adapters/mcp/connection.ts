import type { Sandbox } from '../../index.js';
import { Forwards } from '../common/forwards.js';
import type { LongCommand } from './long-command.js';
import { Shell } from './shell.js';
import { Turns } from './turns.js';

/** Each takes one of the sandbox's eight places for commands, and the other calls need some. */
const MOST_RUNNING = 4;
const MOST_REMEMBERED = 32;

/** What the tools of one client share. */
export class Connection {
  readonly box: Sandbox;
  readonly shell: Shell;
  readonly turns: Turns;
  readonly forwards: Forwards;
  /** The commands that went on as jobs, oldest first. */
  readonly longCommands: LongCommand[] = [];

  constructor(box: Sandbox, shell: string | undefined, answerWithinMs: number) {
    this.box = box;
    this.shell = new Shell(box, shell);
    this.turns = new Turns(answerWithinMs);
    this.forwards = new Forwards(box);
  }

  /** False if too many are running already. */
  adopt(command: LongCommand): boolean {
    const all = this.longCommands;
    if (all.filter(({ isRunning }) => isRunning).length >= MOST_RUNNING) return false;
    const oldestEnded = all.findIndex(({ isRunning }) => !isRunning);
    if (all.push(command) > MOST_REMEMBERED) all.splice(oldestEnded, 1);
    this.shell.strayUntil(command.result);
    return true;
  }

  async close(): Promise<void> {
    await Promise.all([this.forwards.closeAll(), ...this.longCommands.map((command) => command.kill())]);
  }
}
