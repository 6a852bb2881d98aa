import { isIP } from 'node:net';
import type { FencePlan } from '../../../host/fence-plan.js';

/** One that names no place or no port allows them all. */
export interface EgressRule {
  to?: object[];
  ports?: object[];
}

const onPort = (port: number): object[] => ['UDP', 'TCP'].map((protocol) => ({ protocol, port }));
const inNamespace = (name: string): object => ({
  namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
});

/** As the URL standard spells it: in hexadecimal alone, and shortened. */
const spelled = (sixth: string): string => new URL(`http://[${sixth}]`).hostname.slice(1, -1);

function groupsOf(sixth: string): number[] {
  const [head = [], tail = []] = spelled(sixth)
    .split('::')
    .map((part) => part.split(':').filter(Boolean));
  const zeros = Array<string>(8 - head.length - tail.length).fill('0');
  return [...head, ...zeros, ...tail].map((group) => Number.parseInt(group, 16));
}

/** Kubernetes takes a range only by its first address. */
export function canonicalRange(range: string): string {
  const [address = '', bits] = range.split('/');
  const masked = (parts: number[], width: number): number[] =>
    parts.map((part, at) => part - (part % 2 ** Math.min(Math.max((at + 1) * width - Number(bits), 0), width)));
  if (isIP(address) === 4) return `${masked(address.split('.').map(Number), 8).join('.')}/${bits}`;
  const groups = masked(groupsOf(address), 16).map((group) => group.toString(16));
  return `${spelled(groups.join(':'))}/${bits}`;
}

const block = (range: string): object => ({ ipBlock: { cidr: canonicalRange(range) } });

export function publicRules(closed: readonly string[], nameServers: readonly string[]): EgressRule[] {
  const ranges = [...new Set(closed.map(canonicalRange))];
  const internet = ['0.0.0.0/0', '::/0'].map((cidr) => {
    return { ipBlock: { cidr, except: ranges.filter((range) => range.includes(':') === cidr.includes(':')) } };
  });
  const servers = nameServers.map((address) => block(`${address}/${isIP(address) === 4 ? 32 : 128}`));
  return [
    { to: internet },
    // A policy sees a packet after a service's address has been replaced by a pod's.
    { to: [...servers, inNamespace('kube-system')], ports: onPort(53) },
    { to: [inNamespace('openshift-dns')], ports: onPort(5353) },
  ];
}

export const exceptionRules = (open: FencePlan['open']): EgressRule[] =>
  open.flatMap(({ range, port }) => (range ? [{ to: [block(range)], ...(port && { ports: onPort(port) }) }] : []));
