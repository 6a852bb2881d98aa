import { readFileSync } from 'node:fs';
import { loadHermesConfig } from '../../dist/hermes/index.js';
import { writeFiles } from './inside.js';
import { scratchFolder } from './world.js';

export const sample = (name) => readFileSync(new URL(`../samples/hermes/${name}`, import.meta.url), 'utf8');

/** A config.yaml whose second line is the first of these. */
export const terminal = (...lines) => `terminal:\n${lines.map((line) => `  ${line}\n`).join('')}`;

/** Loads a new hermes home with these files, and with no variables but those given. */
export async function load(files, options) {
  const home = writeFiles(scratchFolder(), files);
  return { home, ...(await loadHermesConfig({ home, env: {}, ...options })) };
}

/** The files of a running iron-proxy. */
export const proxyFiles = (listen) => ({
  'proxy/proxy.yaml': `proxy:\n  tunnel_listen: ${listen}\n`,
  'proxy/mappings.json': sample('mappings.json'),
  'proxy/ca.crt': '-----BEGIN CERTIFICATE-----\nZHVtbXk=\n-----END CERTIFICATE-----\n',
  'proxy/ca.key': 'dummy-private-key\n',
  'proxy/iron-proxy.pid': `${process.pid}\n`,
});
