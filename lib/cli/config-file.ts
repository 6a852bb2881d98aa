// The file of `--config`: sandbox options, and under `backend` the backend's own.
import { dirname, resolve } from 'node:path';
import { parseDocument } from 'yaml';
import type { SandboxOptions } from '../contract/spec.js';
import { readText } from '../hermes/config/text-file.js';
import { causeOf } from '../hermes/config/yaml-file.js';
import { resolveHostPath } from '../options/mounts.js';
import { sandboxOptions } from '../options/sandbox.js';
import { invalid, isRecord } from '../options/schema.js';

export interface ConfigFile {
  sandbox: SandboxOptions;
  backend: object;
}

/** YAML would read `1.10` as 1.1 and `007` as 7, and a variable or a label must stay as it was written. */
const AS_TEXT = ['env', 'labels'];

function parse(path: string, text: string): unknown {
  const [typed, plain] = [parseDocument(text), parseDocument(text, { schema: 'failsafe' })];
  const [error] = typed.errors;
  if (error)
    throw invalid(
      `${path}:${error.linePos?.[0].line ?? 1} can't be parsed: ${causeOf({ code: error.code, message: error.message.replace(/ at line \d.*/s, '') })}. Mend that line.`,
    );
  try {
    const [values, texts]: unknown[] = [typed.toJS(), plain.toJS()];
    if (!isRecord(values) || !isRecord(texts)) return values;
    return {
      ...values,
      ...Object.fromEntries(AS_TEXT.filter((name) => isRecord(values[name])).map((name) => [name, texts[name]])),
    };
  } catch {
    throw invalid(`${path} has an alias with no anchor, or too many aliases. Quote a value that starts with *.`);
  }
}

/** A relative path means the same wherever the command is run. */
function withPathsFrom(folder: string, { mounts, egress, ...others }: SandboxOptions): SandboxOptions {
  const anchored = (path: string): string => (/^\.\.?([/:]|$)|^[^/~:][^:]*\//.test(path) ? `${folder}/${path}` : path);
  return {
    ...others,
    ...(mounts && {
      mounts: mounts.map((mount) =>
        typeof mount === 'string' ? anchored(mount) : { ...mount, source: anchored(mount.source) },
      ),
    }),
    ...(egress && {
      egress: {
        ...egress,
        caCertPath: /^~/.test(egress.caCertPath) ? egress.caCertPath : resolve(folder, egress.caCertPath),
      },
    }),
  };
}

export async function readConfigFile(given: string): Promise<ConfigFile> {
  const path = resolveHostPath(given);
  const text = await readText(path);
  if (text === undefined) throw invalid(`There is no file ${path}. Give --config the path of a JSON or YAML file.`);
  const content = parse(path, text) ?? {};
  if (!isRecord(content)) throw invalid(`${path} must hold names and values, such as "image: debian". Mend the file.`);
  const { backend = {}, ...sandbox } = content;
  if (!isRecord(backend))
    throw invalid(`backend in ${path} must hold the backend's options. Choose the backend with --backend.`);
  sandboxOptions(sandbox, `${path}: options`);
  return { sandbox: withPathsFrom(dirname(path), sandbox), backend };
}
