import { homedir } from 'node:os';
import { posix, resolve } from 'node:path';
import type { Mount, MountOptions } from '../contract/spec.js';
import { RUN_DIRECTORY } from '../policy/layout.js';
import { boolean, expected, fields, invalid, listOf, type Parser, required, text } from './schema.js';

const VOLUME_NAME = /^[A-Za-z0-9][A-Za-z0-9_.-]*$/;
const WINDOWS_PATH = /^[A-Za-z]:[\\/]/;
const FLAGS = new Set(['ro', 'rw', 'z', 'Z', 'cached', 'delegated', 'consistent']);

export function resolveHostPath(path: string, folder = ''): string {
  if (WINDOWS_PATH.test(path)) return path;
  try {
    return resolve(folder, path === '~' || path.startsWith('~/') ? homedir() + path.slice(1) : path);
  } catch (error) {
    if (path.startsWith('~')) throw error;
    throw invalid(`${path} is a relative path, but this process's working directory is gone. Make it absolute.`);
  }
}

/** The target starts at the last `:/`, so a source may hold colons of its own. */
function splitShorthand(value: string, path: string): MountOptions {
  const [, source, target, flagList] = /^(.+):(\/[^:]*)(?::([^:/]*))?$/s.exec(value) ?? [];
  const flags = flagList?.split(',') ?? [];
  if (!source || !target || !flags.every((flag) => FLAGS.has(flag))) {
    const hint = ' Use { source, target } for a target that holds a colon.';
    throw expected(path, '"source:/target", with :ro or :z after it if wanted', value, hint);
  }
  return { source, target, readOnly: flags.includes('ro'), relabel: flags.includes('z') || flags.includes('Z') };
}

const mountFields = fields({ source: text, target: text, readOnly: boolean, optional: boolean, relabel: boolean });

export const mount: Parser<Mount> = (value, path) => {
  const given = mountFields(typeof value === 'string' ? splitShorthand(value, path) : value, path);
  const source = required(given.source, `${path}.source`);
  const target = posix.normalize(required(given.target, `${path}.target`)).replace(/\/$/, '');
  if (!target.startsWith('/') || `${target}/`.startsWith(`${RUN_DIRECTORY}/`)) {
    throw expected(`${path}.target`, `an absolute path other than / and ${RUN_DIRECTORY}`, given.target);
  }
  const type = VOLUME_NAME.test(source) ? 'volume' : 'bind';
  const flags = { readOnly: false, optional: false, relabel: false };
  return { ...flags, ...given, type, target, source: type === 'bind' ? resolveHostPath(source) : source };
};

/** A sound mount whose source, if that is a relative path, starts at `folder`. */
export function mountFrom(folder: string, given: string | MountOptions): MountOptions {
  const { source, ...others } = typeof given === 'string' ? splitShorthand(given, 'mount') : given;
  return { ...others, source: VOLUME_NAME.test(source) ? source : resolveHostPath(source, folder) };
}

export const mounts: Parser<Mount[]> = (value, path) => {
  const parsed = listOf(mount)(value, path);
  const twice = parsed.find(({ target }, index) => parsed.findIndex((other) => other.target === target) < index);
  if (twice) throw invalid(`${path} has two mounts on ${twice.target}. Keep one.`);
  return parsed;
};
