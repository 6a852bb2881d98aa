// gateway.js OPENCLAW CONFIG. Loads the plug-in on OpenClaw's real SDK, and uses its handles as a gateway does.
// Each line of input is `[name, ...arguments]` for one of CALLS, and is answered with a line.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as modules from 'node:module';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';

const [folder, config] = process.argv.slice(2);
const parentURL = pathToFileURL(`${folder}/`).href;
modules.registerHooks({
  resolve: (name, context, next) => next(name, name.startsWith('openclaw/') ? { ...context, parentURL } : context),
});
const sdk = await import('openclaw/plugin-sdk/sandbox');
const { default: plugin } = await import('../../../dist/bundle/openclaw.js');
plugin.register({
  registrationMode: 'full',
  pluginConfig: JSON.parse(config),
  logger: { info: console.error, warn: console.error },
  lifecycle: { registerRuntimeLifecycle() {} },
});

let handle;
let latest;

async function start(command, { input = '', ...options } = {}) {
  const { argv, env, stdinMode, finalizeToken } = await handle.buildExecSpec({ command, env: {}, ...options });
  const child = spawn(argv[0], argv.slice(1), { env });
  child.stdin[stdinMode === 'pipe-open' ? 'write' : 'end'](input);
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]).then(
    async ([stdout, stderr, [code]]) => {
      await handle.finalizeExec({ token: finalizeToken });
      return { stdout, stderr, code };
    },
  );
  latest = { child, ended };
  return child.pid;
}

const CALLS = {
  async open(scope) {
    handle = await sdk.requireSandboxBackendFactory('sandkeeper')(scope);
  },
  remove: () =>
    sdk.getSandboxBackendManager('sandkeeper').removeRuntime({ entry: { containerName: handle.runtimeId } }),
  start,
  run: (...given) => start(...given).then(() => latest.ended),
  kill: () => latest.child.kill('SIGKILL') && latest.ended,
  script: async (request) => (await handle.runShellCommand(request)).stdout.toString('latin1'),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  const reply = await CALLS[name](...given).then(
    (value) => ({ value }),
    ({ message }) => ({ error: message }),
  );
  console.log(JSON.stringify(reply));
}
