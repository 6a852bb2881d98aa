import { InvalidArgumentError } from 'commander';
import type { BuildOptions, ServiceOptions } from '../contract/project.js';

type Services = Record<string, ServiceOptions>;

export const buildFlag = (text: string): BuildOptions => (text === 'devcontainer' ? text : { dockerfile: text });

export function serviceFlag(text: string, earlier: Services = {}): Services {
  const [, name, port, command] = /^([^:=]+)(?::(\d+))?=(.+)$/s.exec(text) ?? [];
  if (!name || !command) throw new InvalidArgumentError('Write NAME=COMMAND, or NAME:PORT=COMMAND.');
  return { ...earlier, [name]: { command, ...(port && { port: Number(port) }) } };
}
