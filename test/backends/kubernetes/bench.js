// A warm command against one `kubectl exec`, and what sandboxes cost the API server. Takes about two minutes.
import { execFile, execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { cpus, loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { createSupervisor, kubernetes } from '../../../dist/index.js';
import { asAdmin, auditedRequests } from '../../../fixtures/engines/cluster.js';
import { median, succeed, time } from '../../bench/measure.js';
import { cluster } from './current-cluster.js';

const ROUNDS = 40;
const COMMANDS_A_ROUND = 5;
const SANDBOXES = 10;
const MORE_SANDBOXES = 40;
const TARGET = 0.05;
const TARGET_MB = 1;

const runTrue = (box) => succeed(box, 'true');
const report = (name, value) => console.log(`${name.padEnd(58)}${value}`);

function judge(name, value, atMost) {
  report(`${name} (at most ${atMost})`, `${value.toFixed(3)} ${value <= atMost ? 'met' : 'MISSED'}`);
  if (value > atMost) process.exitCode = 1;
}

/** As the API server's audit log counts them. */
async function cost(cluster, task) {
  const before = auditedRequests(cluster).length;
  const ms = await time(task);
  return { ms, calls: auditedRequests(cluster).length - before };
}

async function reportCosts(cluster, name, boxes, task) {
  const costs = [];
  for (const box of boxes) costs.push(await cost(cluster, () => task(box)));
  report(
    name,
    `${median(costs.map(({ ms }) => ms)).toFixed(0)} ms, ${median(costs.map(({ calls }) => calls))} API calls`,
  );
}

/** In turns, so that both meet the same load. */
async function compareWarm({ binary, kubeconfig }, box, pod) {
  const args = [`--kubeconfig=${kubeconfig}`, 'exec', pod, '--', 'true'];
  const [ours, theirs] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    theirs.push(await time(() => promisify(execFile)(binary, args)));
    for (let count = 0; count < COMMANDS_A_ROUND; count++) ours.push(await time(() => runTrue(box)));
  }
  const ratio = median(ours) / median(theirs);
  report('One kubectl exec', `${median(theirs).toFixed(1)} ms`);
  report('A warm command', `${median(ours).toFixed(2)} ms`);
  judge('Warm command / kubectl exec', ratio, TARGET);
}

/** The private memory of this process and all that it has started. */
function hostMb() {
  globalThis.gc();
  const rows = execFileSync('ps', ['-e', '-o', 'pid=,ppid=,comm='], { encoding: 'utf8' }).trim().split('\n');
  const processes = rows.map((row) => row.trim().split(/\s+/)).filter(([, , name]) => name !== 'ps');
  const family = (pid) => [pid, ...processes.filter(([, parent]) => parent === pid).flatMap(([each]) => family(each))];
  const privateKb = (pid) => Number(/^RssAnon:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  return family(String(process.pid)).reduce((sum, pid) => sum + privateKb(pid), 0) / 1024;
}

/** The growth from a host that holds a few, so that what is loaded once doesn't count. */
async function reportMemory(supervisor) {
  const boxes = Array.from({ length: MORE_SANDBOXES }, (_, index) =>
    supervisor.sandbox(`more-${index}`, { workspace: 'memory' }),
  );
  const before = hostMb();
  for (let start = 0; start < boxes.length; start += 5) await Promise.all(boxes.slice(start, start + 5).map(runTrue));
  const after = hostMb();
  report(`Host memory, and with ${boxes.length} more sandboxes held`, `${before.toFixed(1)}, ${after.toFixed(1)} MB`);
  judge('Host memory for each held sandbox, in MB', (after - before) / boxes.length, TARGET_MB);
}

function reportSizes(cluster) {
  const sizeOf = (...args) => {
    const { items } = JSON.parse(asAdmin(cluster, ['get', ...args, '--output=json', '--show-managed-fields']));
    return (median(items.map((item) => JSON.stringify(item).length)) / 1000).toFixed(1);
  };
  const sizes = [sizeOf('pods'), sizeOf('pvc'), sizeOf('leases', '--selector=sandkeeper.role=record')];
  report('JSON of a pod, a claim and a record', `${sizes.join(', ')} kB`);
}

/** The calls include those of a refill that has begun by then. */
async function reportPool(options) {
  const supervisor = createSupervisor({ ...options, profile: 'pooled', pool: { size: 1 } });
  const costs = [];
  try {
    for (let index = 0; index < 5; index++) {
      await supervisor.warm();
      costs.push(await cost(cluster, () => runTrue(supervisor.sandbox(`pooled-${index}`))));
    }
  } finally {
    await supervisor.close();
  }
  const [ms, calls] = [median(costs.map(({ ms }) => ms)), median(costs.map(({ calls }) => calls))];
  report('First command, from the pool', `${ms.toFixed(0)} ms, ${calls} API calls`);
}

async function measure(cluster, supervisor) {
  const boxes = Array.from({ length: SANDBOXES }, (_, index) => supervisor.sandbox(`chat-${index}`));
  const sample = boxes.slice(0, 5);
  await reportCosts(cluster, 'First command, with a new pod and claim', boxes, runTrue);
  reportSizes(cluster);
  await compareWarm(cluster, boxes[0], (await supervisor.list())[0].container);
  await reportCosts(cluster, 'release()', sample, (box) => box.release());
  await reportCosts(cluster, 'First command, attaching to a running pod', sample, runTrue);

  // A use is recorded within 15 s, and only after that is a sandbox idle.
  await sleep(18_000);
  const idle = await cost(cluster, () => sleep(60_000));
  report(
    `API calls in a minute, ${SANDBOXES} idle sandboxes held`,
    `${idle.calls} (${idle.calls / SANDBOXES} a sandbox)`,
  );
  await reportCosts(cluster, `A sweep of ${SANDBOXES} sandboxes with nothing due`, [supervisor], () =>
    supervisor.reap(),
  );
  await reportCosts(cluster, 'stop()', sample, (box) => box.stop());
  await reportMemory(supervisor);
}

if (!cluster.private) throw new Error('The benchmark needs the audit log of a private cluster.');
const load = loadavg()[0].toFixed(1);
const { kubeconfig, context, namespace, images } = cluster;
const backend = kubernetes({ kubeconfig, context, namespace });
const options = { backend, sandbox: { image: images.bash, network: true }, reaper: false, exitHooks: false };
const supervisor = createSupervisor(options);
const version = asAdmin(cluster, ['get', 'nodes', '--output=jsonpath={..kubeletVersion}']);
console.log(
  `Kubernetes ${version}, Node ${process.version}, ${cpus().length} x ${cpus()[0].model}, load ${load}. Medians.`,
);
await reportPool(options);
await measure(cluster, supervisor).finally(() => supervisor.close());
