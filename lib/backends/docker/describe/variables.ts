import type { EgressOptions } from '../../../contract/spec.js';
import { HOST_ALIAS, PODMAN_ALIAS } from '../../../policy/egress.js';
import { mapsWith, subsetsOf } from '../../../policy/guesses.js';
import { withProxy } from '../../../policy/network-variables.js';
import type { Shown } from './shown.js';

type Entry = [name: string, value: string];

/** What an engine, or sandkeeper for a user other than root, sets unless the user has. */
const SUPPLIED =
  /^(HOME=|HOSTNAME=|TERM=xterm$|container=podman$|PATH=(\/usr\/local\/sbin:\/usr\/local\/bin:\/usr\/sbin:\/usr\/bin:\/sbin:\/bin)$)/;
const OF_EGRESS = /^((HTTPS?|NO)_PROXY|(REQUESTS|CURL)_CA_BUNDLE|SSL_CERT_FILE|NODE_(EXTRA_CA_CERTS|OPTIONS))$/i;

function entryOf(assignment: string): Entry {
  const [name = ''] = assignment.split('=', 1);
  return [name.replace(/^_SANDKEEPER_ALIAS_/, ''), assignment.slice(name.length + 1)];
}

const variablesOf = ({ Config }: Shown): Record<string, string> =>
  // An alias stands in for the image's variable of its name.
  Object.fromEntries(
    (Config.Env ?? []).toSorted((a, b) => +a.startsWith('_SANDKEEPER_') - +b.startsWith('_SANDKEEPER_')).map(entryOf),
  );

function hasRules(shown: Shown): boolean {
  const variables = variablesOf(shown);
  return (
    shown.HostConfig.NetworkMode === 'none' && variables.NODE_USE_ENV_PROXY !== undefined && 'no_proxy' in variables
  );
}

/** The container's variables: those that only the user can have given, and those that would be there anyway. */
export function sortVariables(shown: Shown, inherited: readonly string[], hasEgress: boolean): [Entry[], Entry[]] {
  const variables = variablesOf(shown);
  const ofRules = hasRules(shown) ? withProxy({}) : {};
  const isDoubtful = ([name, value]: Entry): boolean =>
    inherited.includes(`${name}=${value}`) ||
    SUPPLIED.test(`${name}=${value}`) ||
    Object.hasOwn(ofRules, name) ||
    (hasEgress && OF_EGRESS.test(name));
  const entries = Object.entries(variables).filter(([name]) => /^(?!_sk_|_SANDKEEPER_)[A-Za-z_]\w*$/.test(name));
  return [entries.filter((entry) => !isDoubtful(entry)), entries.filter(isDoubtful)];
}

/** Beside egress, any of the user's variables may be a token instead, and NODE_OPTIONS has been added to. */
export function* envBesideEgress([sure, doubtful]: [Entry[], Entry[]]): Generator<Record<string, string>> {
  const asGiven = doubtful.map(([name, value]): Entry => [name, value.replace(/ --use-openssl-ca$/, '')]);
  for (const more of subsetsOf(asGiven)) yield* mapsWith(more, sure);
}

/** The sandbox's URL has a name for the host in place of any loopback address, and no slash at its end. */
function spellingsOf(url = ''): string[] {
  const hosts = ['127.0.0.1', 'localhost', HOST_ALIAS, '0.0.0.0', '[::1]'];
  const urls = new Set(hosts.map((host) => url.replace(PODMAN_ALIAS, HOST_ALIAS).replace(HOST_ALIAS, host)));
  return [...urls].flatMap((each) => [each, `${each}/`]).filter((each) => URL.canParse(each));
}

export function* egressOf(shown: Shown, sure: Entry[], caCertPath: string | undefined): Generator<EgressOptions> {
  if (caCertPath === undefined) return;
  const { HTTPS_PROXY, HTTP_PROXY } = variablesOf(shown);
  const address = shown.HostConfig.ExtraHosts?.find((host) => host.startsWith(`${HOST_ALIAS}:`))?.slice(
    HOST_ALIAS.length + 1,
  );
  const hostAddress = address === 'host-gateway' ? undefined : address;
  const httpUrls = spellingsOf(HTTP_PROXY);
  for (const others of subsetsOf(sure)) {
    const tokens = Object.fromEntries(sure.filter((entry) => !others.includes(entry)));
    for (const [position, proxyUrl] of spellingsOf(HTTPS_PROXY).entries())
      yield {
        proxyUrl,
        httpProxyUrl: httpUrls[position] ?? proxyUrl,
        caCertPath,
        tokens,
        ...(hostAddress && { hostAddress }),
      };
  }
}
