import { basename } from 'node:path';
import type { KeySettings, Sandbox } from '../../index.js';
import { shownName } from './names.js';

const MOST_HOSTS = 20;

/** If they can't be read, the call that needs the sandbox will say why. */
export const settingsOf = (box: Sandbox): Promise<KeySettings> => box.settings().catch(() => ({}));

/** The host's paths are none of the model's business, but it needs a name to know which folder the user means. */
export function describeMounts({ mounts = [] }: KeySettings): string[] {
  return mounts.map(({ source, target, readOnly }) => {
    const access = readOnly ? 'read-only' : "changes there are to the user's own files";
    return `The user's ${JSON.stringify(basename(source))} is mounted at ${shownName(target)} (${access}).`;
  });
}

export function describeProject({ project, services = {} }: KeySettings, key: string): string[] {
  const review = `The user reviews it with \`sandkeeper diff\` and takes it with \`sandkeeper apply\`, for the key ${JSON.stringify(key)}.`;
  const copy = `/workspace is a private copy of the user's ${JSON.stringify(basename(project ?? ''))}, without the files that git ignores.`;
  const running = Object.entries(services).map(([name, { port }]) => (port ? `${name} (port ${port})` : name));
  return [
    ...(project ? [copy, review] : []),
    ...(running.length > 0 ? [`These services are kept running: ${running.join(', ')}.`] : []),
  ];
}

export function describeNetwork({ network, allowPrivate = [] }: KeySettings): string[] {
  if (network === false) return ['The sandbox has no network.'];
  const list = (hosts: readonly string[]): string =>
    hosts.slice(0, MOST_HOSTS).join(', ') + (hosts.length > MOST_HOSTS ? ' and others' : '');
  if (typeof network !== 'object')
    return allowPrivate.length > 0 ? [`Of private addresses, the sandbox may reach ${list(allowPrivate)}.`] : [];
  const denied = network.deny.length > 0 ? `, and deny ${list(network.deny)}` : '';
  return [`The network rules allow ${list(network.allow) || 'no host'}${denied}.`];
}
