import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { AS_SHIPPED, mainEngine, World } from '../../support/world.js';

/** A world on a hosted backend. It asks the stand-in what exists, and sees only what has come since it began. */
export class HostedWorld extends World {
  #standIn;
  #makeBackend;
  #before;

  static async begin(standIn, makeBackend) {
    const world = new HostedWorld(mainEngine);
    const before = [...(await standIn.ask('sandboxes')).map(({ id }) => id), ...(await standIn.ask('storages'))];
    [world.#standIn, world.#makeBackend, world.#before] = [standIn, makeBackend, new Set(before)];
    await standIn.ask('takeCalls');
    onTestFinished(() => standIn.ask('plan'));
    return world;
  }

  backend(options) {
    return this.#makeBackend({ reconnectMs: 5000, ...options });
  }

  async sandboxes() {
    return (await this.#standIn.ask('sandboxes')).filter(({ id }) => !this.#before.has(id));
  }

  async running() {
    return (await this.sandboxes()).filter(({ isRunning }) => isRunning);
  }

  async storages() {
    return (await this.#standIn.ask('storages')).filter((name) => !this.#before.has(name));
  }

  /** A real process, on the shipped files. `body` has `supervisor` and `say(value)`. */
  program(body, { env, ...options } = {}) {
    const [{ name }, file] = [this.backend(), join(this.dir, `host-${performance.now()}.mjs`)];
    const source = `import { createSupervisor } from '${AS_SHIPPED}/index.js';
      import { ${name} as backend } from '${AS_SHIPPED}/${name}.js';
      Object.assign(process.env, ${JSON.stringify(env ?? {})});
      const say = (value) => console.log(JSON.stringify(value));
      const supervisor = createSupervisor({ ...${JSON.stringify(this.options(options))}, backend: backend({ reconnectMs: 5000 }) });
      ${body}`;
    writeFileSync(file, source);
    return this.start(process.execPath, [file]);
  }
}
