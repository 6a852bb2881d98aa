// tasks.js ENGINE IMAGE TASK, in the guest, beside the installed package. Prints what the task saw, as JSON.
import { createSupervisor, docker, podman } from 'sandkeeper';

const [engine, image, task] = process.argv.slice(2);
const supervisor = createSupervisor({ backend: { docker, podman }[engine](), profile: engine, sandbox: { image } });

const ADDRESSES = { internet: '203.0.113.7', lan: '192.168.77.7', host: '192.168.77.1' };

async function printed(box, command) {
  const { stdout, stderr, exitCode } = await box.exec(command);
  if (exitCode !== 0) throw new Error(`${command} gave ${exitCode}: ${stderr}`);
  return stdout.trim();
}

function reached(box) {
  const tries = Object.entries(ADDRESSES).map(
    ([name, address]) => `busybox timeout 30 busybox wget -q -O /dev/null http://${address}:8007/ && echo ${name}`,
  );
  return printed(box, `echo $(${tries.join('; ')})`);
}

async function using(options, work) {
  const box = supervisor.sandbox(task, options);
  return work(box).finally(() => box.destroy());
}

const TASKS = {
  walls: async () => ({
    byDefault: await using({}, reached),
    allowed: await using({ allowPrivate: [ADDRESSES.lan] }, reached),
  }),

  kills: () =>
    using({}, async (box) => {
      const label = await printed(box, 'cat /proc/self/attr/current');
      const flag = await printed(box, 'grep NoNewPrivs /proc/self/status');
      const job = await box.spawn('sleep 901');
      const { outcome } = await box.exec('setsid sleep 902 & sleep 903', { timeoutMs: 5000 });
      await job.kill();
      const { processes } = await box.inspect();
      return { label, flag, outcome, left: processes.filter(({ command }) => command.includes('sleep 90')) };
    }),

  limits: () =>
    using({ memoryMb: 96, pids: 80, cpus: 1.5, diskMb: 64 }, async (box) => {
      const limitOf = async (command) => (await box.exec(command)).limit;
      const fill = async (path) =>
        [await limitOf(`dd if=/dev/zero of=${path} bs=1M count=2000`), await printed(box, `rm ${path}`)][0];
      return {
        cgroup: await printed(box, 'cd /sys/fs/cgroup; echo $(cat memory.max pids.max cpu.max); cd'),
        diskKb: Number(await printed(box, "df -k / | awk 'END { print $2 }'")),
        memory: await limitOf('dd if=/dev/zero of=/dev/null bs=200M count=1'),
        pids: await limitOf("sh -c 'for n in $(seq 100); do sleep 10 & done' 2>/dev/null; exec sleep 11"),
        // Podman's / has mode 555, and Debian's SELinux policy holds root to that.
        ownDisk: await fill('/usr/filler'),
        workspace: await fill('/workspace/filler'),
        unenforced: (await box.inspect()).unenforced,
      };
    }),

  /** It goes on holding both until the machine goes down. */
  async hold() {
    await printed(supervisor.sandbox('kept'), 'echo work >file; echo installed >/usr/bin/tool; export NAME=state');
    await printed(supervisor.sandbox('passing', { lifetime: 'session' }), 'echo turn >file');
    console.log('holding');
    await new Promise(() => setInterval(() => {}, 1000));
  },

  async resume() {
    const [kept, passing] = [supervisor.sandbox('kept'), supervisor.sandbox('passing', { lifetime: 'session' })];
    const { errors } = await supervisor.reap();
    const left = (await supervisor.list()).filter(({ state }) => state !== 'absent').map(({ key }) => key);
    const seen = {
      errors,
      left,
      kept: await printed(kept, 'echo $(cat /workspace/file /usr/bin/tool) $NAME'),
      reached: await reached(kept),
      passing: await printed(passing, 'cat file'),
    };
    await Promise.all([kept.destroy(), passing.destroy()]);
    return seen;
  },
};

console.log(JSON.stringify(await TASKS[task]()));
await supervisor.close();
