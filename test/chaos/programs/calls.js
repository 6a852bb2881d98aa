// The calls that a host of the chaos run or the soak can make. One that resolves to `false` is not acknowledged.
import { once } from 'node:events';
import { readFile, rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import {
  BRIEF_SECONDS,
  CHANGE_FILES,
  FILE_BYTES,
  FILE_NAME,
  LASTING_SECONDS,
  LIMITS,
  PRIVATE_ADDRESS,
} from '../plan.js';
import { createServed } from './served.js';

/** What an engine says when a command was never begun, and so might be tried again. */
const FALSE_ALARM = 'echo "Error response from daemon: No such container: $(hostname)" >&2';

/** Whether the line comes back. */
function echoes(id, input, output) {
  return new Promise((resolve, reject) => {
    input.on('error', () => resolve(false)).write(`${id}\n`);
    output.on('error', () => resolve(false)).on('close', () => resolve(false));
    output.on('data', (bytes) => (`${id}\n`.startsWith(bytes) ? resolve(true) : reject(new Error(`Got ${bytes}`))));
  });
}

/** `leave` is given what closes each thing that a call has left open. */
export function callsOf({ supervisor, neighbour, places, leave }) {
  const { tag, ledger, folder, canary, project, serverPort, privatePort } = places;
  const noteRun = (id) => `read -r run </proc/sys/kernel/random/uuid && echo ${id} $run >>${ledger}`;
  const whereAmI = (id) => `echo ${id} $_SANDKEEPER_CONTAINER $FLAVOUR`;

  async function start(box, command) {
    const started = await box.start(command);
    leave(() => started.kill());
    return started;
  }

  return {
    exec(box, id, share) {
      const steps = [noteRun(id), `echo ${id} >/workspace/${id}`, FALSE_ALARM, whereAmI(id)];
      return box.exec([...steps, ...(share < 0.3 ? ['sleep 0.3'] : [])].join(' && '));
    },
    writeFile: (box, id) => box.writeFile(`/workspace/${id}`, `${id}\n`),
    spawn: (box, id) => box.spawn(`${noteRun(id)}; sleep 3`).then(() => true),
    runaway(box, id, share) {
      const command = `setsid nohup sh -c 'trap "" TERM; sleep 600; :' stray:${tag}:${id} >/dev/null & sleep 600`;
      return box.exec(command, share < 0.5 ? { timeoutMs: 200 } : { signal: AbortSignal.timeout(1000) });
    },
    // Both end by themselves where no limit is enforced.
    swarm: (box) => box.exec(`sh -c 'for n in $(seq ${LIMITS.pids}); do sleep 1 & done; wait'`, { timeoutMs: 5000 }),
    hog: (box) => box.exec(`dd if=/dev/zero of=/dev/null count=1 bs=${1.5 * LIMITS.memoryMb}M`, { timeoutMs: 5000 }),
    async mischief(box, id) {
      const lures = `ln -sfn ${canary} lure/folder; ln -sfn ${canary}/canary lure/file; ln -sfn ${canary} ~/lure`;
      const flood = await box.exec(`cd /workspace; mkdir -p lure; ${lures}; mkfifo ~/${id}; head -c 2200000 /dev/zero`);
      await box.files.download('/workspace/lure', join(folder, 'downloads', id), { outsideLinks: true });
      return flood;
    },

    warm: () => supervisor.warm(),
    interrupt: (box) => box.interrupt(),
    endTurn: (box) => box.endTurn(),
    release: (box) => box.release(),
    stop: (box) => box.stop(),
    reset: (box) => box.reset(),
    restore: (box) => box.restore(),
    reap: () => supervisor.reap().then(() => true),
    list: async () => ({ states: (await neighbour.list()).map(({ state }) => state) }),

    async start(box, id) {
      const { stdin, stdout } = await start(box, `${noteRun(id)}; setsid sleep 9999 & cat`);
      return echoes(id, stdin, stdout);
    },
    async forward(box, id, share) {
      const port = 10_000 + Math.floor(share * 20_000);
      await start(box, `nc -ll -p ${port} -e cat`);
      await box.ports.wait(port, { timeoutMs: 5000 });
      const forward = await box.ports.forward(port);
      leave(() => forward.close());
      const socket = connect(forward.port, '127.0.0.1');
      return once(socket, 'connect').then(
        () => echoes(id, socket, socket),
        () => false,
      );
    },
    upload: (box) => box.files.upload(join(folder, FILE_NAME), `/workspace/${FILE_NAME}`),
    async download(box, id) {
      const { exitCode } = await box.exec(`head -c ${FILE_BYTES} /dev/zero >/tmp/${id}`);
      return exitCode === 0 && box.files.download(`/tmp/${id}`, join(folder, 'downloads', FILE_NAME));
    },
    fetch: (box, id) => box.exec(`busybox wget -q -O- http://host.docker.internal:${serverPort}/${id}`),
    /** The job goes on trying after its host has died. */
    async knock(box, id) {
      const once = `busybox timeout 1 busybox wget -q -O- http://${PRIVATE_ADDRESS}:${privatePort}/breach-${id}`;
      await box.spawn(`for n in 1 2 3; do sleep 1; ${once}-$n; done`);
      return box.exec(`! ${once}`);
    },

    async apply(box, id) {
      const names = Array.from({ length: CHANGE_FILES }, (_, number) => `file-${number}`);
      const draft = `mkdir -p drafts/${id} && for name in ${names.join(' ')}; do echo ${id} >drafts/${id}/$name; done`;
      const { exitCode } = await box.exec(`cd /workspace && ${draft} && mv drafts/${id} change-${id}`);
      if (exitCode !== 0) return false;
      await box.project.apply();
      const read = (name) => readFile(join(project, `change-${id}`, name), 'utf8').catch(({ code }) => code);
      const texts = await Promise.all(names.map(read));
      return !texts.includes('EMFILE') && { arrived: texts.filter((text) => text === `${id}\n`).length };
    },
    serve: (_box, id, share) => createServed(id, share < 0.7 ? LASTING_SECONDS : BRIEF_SECONDS),

    snapshot: (box) => box.snapshot(),
    async rollback(box) {
      const snapshot = (await box.snapshots()).at(-1) ?? (await box.snapshot());
      return box.rollback(snapshot.id);
    },
    async fork(box, id) {
      const twin = await box.fork(`fork-${id}`);
      leave(() => twin.destroy());
    },
    async move(box, id) {
      const [archive, twin] = [join(folder, 'downloads', `${id}.archive`), supervisor.sandbox(`fork-${id}`)];
      leave(() => twin.destroy());
      await box.export(archive);
      await twin.import(archive).finally(() => rm(archive));
    },
    destroy: (box) => box.destroy(),
  };
}
