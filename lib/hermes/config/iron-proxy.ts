import { join } from 'node:path';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import type { EgressOptions } from '../../contract/spec.js';
import { expected, invalid, numberWhere } from '../../options/schema.js';
import { variableName, variableValue } from '../../options/variables.js';
import type { HermesHome } from './home.js';
import type { Section } from './section.js';
import { flag, numberOf } from './spellings.js';
import { readText } from './text-file.js';
import { entriesOf, textOf, unlessBad, type Value } from './value.js';
import { readYaml } from './yaml-file.js';

const PROXY_KEYS = ['enabled', 'tunnel_port', 'enforce_on_docker', 'docker_internal_network'] as const;
/** These steer the proxy itself. */
const OTHER_PROXY_KEYS =
  /^(auto_install|credential_source|allow_env_fallback|upstream_deny_cidrs|extra_allowed_hosts)$/;
const SET_UP = 'Run `hermes egress setup`.';

/** Plain HTTP takes the next one. */
const port = numberOf(
  'a port',
  numberWhere('a port from 1 to 65534', (value) => Number.isInteger(value) && value >= 1 && value <= 65_534),
);

interface Address {
  host: string;
  port: number;
}

async function readRequired(path: string): Promise<Map<string, Value>> {
  const document = await readYaml(path);
  if (!document) throw invalid(`${path} is missing. ${SET_UP}`);
  if (document.content === null) throw invalid(`${path} is empty. ${SET_UP}`);
  return entriesOf(document);
}

async function readAddress(home: HermesHome, file: string): Promise<Address | undefined> {
  const block = entriesOf((await readRequired(file)).get('proxy'));
  const listen = [block.get('tunnel_listen'), block.get('http_listen')].find((value) => value?.content);
  if (!listen) return undefined;
  const path = `The proxy's address (${listen.place})`;
  const [, given, digits] = /^(\[[\da-f:.]+\]|[\w.-]*):(\d+)$/i.exec(textOf(listen)?.trim() ?? '') ?? [];
  const host = !given || given === '0.0.0.0' || given === '[::]' ? '127.0.0.1' : given;
  if (digits === undefined || !URL.canParse(`http://${host}`)) throw expected(path, 'host:port', listen.content);
  home.sources['proxy.tunnel_port'] = listen.place;
  return { host, port: port(digits, path) };
}

const trimmed = (value: Value | undefined): unknown => textOf(value)?.trim() ?? value?.content;

function variablesOfMapping(mapping: Value, home: HermesHome): [string, string][] {
  const fields = entriesOf(mapping);
  const pathOf = (key: string): string => `${key} (${(fields.get(key) ?? mapping).place})`;
  const name = variableName(trimmed(fields.get('env_name')), pathOf('env_name'));
  const token = variableValue(trimmed(fields.get('proxy_token')), pathOf('proxy_token'));
  if (token === '') throw invalid(`${pathOf('proxy_token')} is empty.`);
  const listed = fields.get('alias_env_names');
  const aliases = (Array.isArray(listed?.content) ? listed.content : listed?.content ? [listed] : []).flatMap((alias) =>
    unlessBad(() => variableName(trimmed(alias), `An alias (${alias.place})`), home.warn),
  );
  return [name, ...aliases, `HERMES_PROXY_TOKEN_${name}`].map((variable) => [variable, token]);
}

async function readTokens(home: HermesHome, file: string): Promise<Record<string, string>> {
  const document = await readRequired(file);
  const version = document.get('version');
  if (version && Number(version.content) !== 1)
    throw expected(`version (${version.place})`, '1', version.content, ' Upgrade sandkeeper.');
  const mappings = document.get('tokens')?.content;
  const variables = (Array.isArray(mappings) ? mappings : []).flatMap((mapping) =>
    unlessBad(() => variablesOfMapping(mapping, home), home.warn).flat(),
  );
  if (variables.length === 0) throw invalid(`${file} has no tokens. ${SET_UP}`);
  home.sources['proxy.tokens'] = file;
  return Object.fromEntries(variables);
}

async function isRunning(pidFile: string): Promise<boolean> {
  const pid = Number(await readText(pidFile).catch(() => undefined));
  try {
    return Number.isInteger(pid) && pid > 0 && process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

export const proxySection = (home: HermesHome): Section<(typeof PROXY_KEYS)[number]> => home.section('proxy');

export function isProxyEnabled(home: HermesHome): boolean {
  const proxy = proxySection(home);
  proxy.warnOfUnknownKeys(PROXY_KEYS, OTHER_PROXY_KEYS);
  return proxy.get('enabled', flag) ?? false;
}

/**
 * Egress through iron-proxy. If it is enforced and a file is missing or bad, the result has no tokens, for which the
 * supervisor refuses every sandbox. Throwing here would also keep the host from listing and stopping those it has.
 */
export async function ironProxyEgress(home: HermesHome): Promise<EgressOptions | undefined> {
  const proxy = proxySection(home);
  const enforce = proxy.get('enforce_on_docker', flag) ?? true;
  const configured = { host: '127.0.0.1', port: proxy.get('tunnel_port', port) ?? 9090 };
  const fileOf = (name: string): string => join(home.folder, 'proxy', name);
  const caCertPath = fileOf('ca.crt');
  const egressTo = ({ host, port }: Address, tokens: Record<string, string>): EgressOptions => {
    return {
      proxyUrl: `http://${host}:${port}`,
      httpProxyUrl: `http://${host}:${port + 1}`,
      caCertPath,
      tokens,
      enforce,
    };
  };

  let address = configured;
  try {
    address = (await readAddress(home, fileOf('proxy.yaml'))) ?? configured;
    const tokens = await readTokens(home, fileOf('mappings.json'));
    if (!(await readText(caCertPath))?.includes('-----BEGIN CERTIFICATE-----'))
      throw invalid(`${caCertPath} is missing, or holds no certificate. ${SET_UP}`);
    if (!(await isRunning(fileOf('iron-proxy.pid'))))
      home.warn(
        `${fileOf('iron-proxy.pid')} names no running process. If the proxy is down, run \`hermes egress start\`.`,
      );
    return egressTo(address, tokens);
  } catch (error) {
    if (!(error instanceof SandboxError)) throw error;
    const outcome = enforce
      ? 'Until then no tokens are loaded, and every sandbox is refused.'
      : 'Until then sandboxes run without the proxy, since enforce_on_docker is off.';
    home.warn(`${messageOf(error)} ${outcome}`);
    return enforce ? egressTo(address, {}) : undefined;
  }
}
