import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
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

/** Kubernetes takes a range only by its first address. */
export function canonicalRange(range: string): string {
  const family = range.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
  return `${family.networkAddressFromCIDR(range)}/${range.split('/')[1]}`;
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
