import type { Container, CreateRequest } from '../contract/backend.js';
import { decode } from './fingerprint.js';
import { LABEL } from './identity.js';
import { withProxy } from './network-variables.js';

/** How a container is connected. It is a label, since a `'public'` network may be either fenced or proxied. */
export type NetworkKind = 'open' | 'fenced' | 'proxied' | 'none';

export function kindFor({ spec, isProxied }: Pick<CreateRequest, 'spec' | 'isProxied'>): NetworkKind {
  if (isProxied) return 'proxied';
  return spec.network === 'public' ? 'fenced' : spec.network ? 'open' : 'none';
}

export const hasKind = ({ labels }: Pick<Container, 'labels'>, kind: NetworkKind): boolean =>
  labels[LABEL.network] === kind;

/** 0.1.0 and 0.2.0 raised no walls. This is a container of theirs with a network. */
export const predatesWalls = ({ labels }: Container): boolean =>
  !(LABEL.network in labels) && !('network' in decode(labels[LABEL.spec]));

/** For a `'public'` container that can't be fenced. */
export function behindProxy(request: CreateRequest): CreateRequest {
  const { spec, env, labels } = request;
  return {
    ...request,
    spec: { ...spec, network: false },
    isProxied: true,
    env: withProxy(env),
    labels: { ...labels, [LABEL.network]: 'proxied' },
  };
}
