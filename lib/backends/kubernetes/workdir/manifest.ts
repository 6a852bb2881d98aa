import type { CreateRequest } from '../../../contract/backend.js';
import { LABEL } from '../../../policy/identity.js';
import { workdirFolder } from '../../../policy/workdir.js';
import type { PodDraft } from '../manifests.js';

const CLAIM = '/var/lib/sandkeeper-seed';

/**
 * Copies the image's directory, where it starts, into the claim. One rename completes that, and the kubelet makes the
 * folder only after this has ended. What the sandbox's user can't read, or give its owner, is no failure.
 */
const SEED = `[ -e "$1" ] && exit
PATH=$PATH:/usr/bin:/bin
chmod -R u+rwx "$1.draft" 2>/dev/null
rm -rf "$1.draft" && mkdir "$1.draft" || exit
said=$(LC_ALL=C cp -a . "$1.draft" 2>&1)
case $? in 0 | 1) ;; *) echo "could not copy the image's WORKDIR: $said"; exit 1 ;; esac
echo "$said" | while read -r line; do
  case $line in '' | *'Permission denied' | *'not permitted' | *preserv*) ;; *) echo "$line"; exit 1 ;; esac
done && chmod u+rwx "$1.draft" && mv "$1.draft" "$1"`;

/** Gives a pod a folder of its claim on the `WORKDIR` that its label names. */
export function withWorkdir(pod: PodDraft, { labels }: CreateRequest): PodDraft {
  const { spec } = pod;
  const [sandbox] = spec.containers;
  const workdir = workdirFolder(labels[LABEL.workdir] ?? '/', []);
  if (!workdir) return pod;
  const { image, imagePullPolicy, resources, securityContext, volumeMounts } = sandbox;
  const seed = {
    ...{ name: 'workdir', image, imagePullPolicy, resources, securityContext },
    command: ['/bin/sh', '-c', SEED, 'sh', `${CLAIM}/${workdir.folder}`],
    volumeMounts: [{ name: 'data', mountPath: CLAIM }],
    terminationMessagePolicy: 'FallbackToLogsOnError',
  };
  const mount = { name: 'data', mountPath: workdir.target, subPath: workdir.folder };
  const container = { ...sandbox, volumeMounts: [...volumeMounts, mount] };
  return { ...pod, spec: { ...spec, containers: [container], initContainers: [...(spec.initContainers ?? []), seed] } };
}
