// The file of `--config`: sandbox options, under `backend` the backend's own, and under `templates` those of `serve`.
import { dirname } from 'node:path';
import { parseDocument } from 'yaml';
import type { SandboxOptions } from '../contract/spec.js';
import { readText } from '../hermes/config/text-file.js';
import { causeOf } from '../hermes/config/yaml-file.js';
import { mountFrom, resolveHostPath } from '../options/mounts.js';
import { sandboxOptions } from '../options/sandbox.js';
import { invalid, isRecord, mapOf, text as nonEmpty, type Parser } from '../options/schema.js';

export interface ConfigFile {
  sandbox: SandboxOptions;
  backend: object;
  templates: Record<string, SandboxOptions>;
}

const AS_TEXT = ['env', 'labels', 'tokens'];

/** YAML would read `1.10` as 1.1 and `007` as 7, and a variable, a label or a token must stay as it was written. */
function asWritten(value: unknown, text: unknown, isText = false): unknown {
  if (!isRecord(value) || !isRecord(text)) return isText && value !== null ? text : value;
  const entries = Object.entries(value).map(([name, part]) => [
    name,
    asWritten(part, text[name], isText || (AS_TEXT.includes(name) && isRecord(part))),
  ]);
  return Object.fromEntries(entries);
}

function parse(path: string, text: string): unknown {
  const [typed, plain] = [parseDocument(text), parseDocument(text, { schema: 'failsafe' })];
  const [error] = typed.errors;
  if (error)
    throw invalid(
      `${path}:${error.linePos?.[0].line ?? 1} can't be parsed: ${causeOf({ code: error.code, message: error.message.replace(/ at line \d.*/s, '') })}. Mend that line.`,
    );
  // The parser would drop the tag, and go on with the rest of the value.
  const tag = typed.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
  if (tag) throw invalid(`${path}:${tag.linePos?.[0].line ?? 1} has a YAML tag. Quote a value that starts with !.`);
  try {
    return asWritten(typed.toJS(), plain.toJS());
  } catch {
    throw invalid(`${path} has an alias with no anchor, or too many aliases. Quote a value that starts with *.`);
  }
}

/** A relative path means the same wherever the command is run. */
function withPathsFrom(folder: string, { mounts, egress, project, ...others }: SandboxOptions): SandboxOptions {
  return {
    ...others,
    ...(project && { project: resolveHostPath(project, folder) }),
    ...(mounts && { mounts: mounts.map((mount) => mountFrom(folder, mount)) }),
    ...(egress && { egress: { ...egress, caCertPath: resolveHostPath(egress.caCertPath, folder) } }),
  };
}

/** A `binary` with no folder is looked for in PATH. */
function backendWithPathsFrom(folder: string, backend: Record<string, unknown>): object {
  const { kubeconfig, binary } = backend;
  return {
    ...backend,
    ...(typeof kubeconfig === 'string' && kubeconfig !== '' && { kubeconfig: resolveHostPath(kubeconfig, folder) }),
    ...(typeof binary === 'string' && binary.includes('/') && { binary: resolveHostPath(binary, folder) }),
  };
}

export async function readConfigFile(given: string): Promise<ConfigFile> {
  const path = resolveHostPath(given);
  const text = await readText(path);
  if (text === undefined) throw invalid(`There is no file ${path}. Give --config the path of a JSON or YAML file.`);
  const content = parse(path, text);
  // A file that was cut short must not pass for the defaults, which are laxer.
  if (content === null) throw invalid(`${path} has no settings in it. Add them, or drop --config.`);
  if (!isRecord(content)) throw invalid(`${path} must hold names and values, such as "image: debian". Mend the file.`);
  const { backend = {}, templates = {}, ...sandbox } = content;
  if (!isRecord(backend))
    throw invalid(`backend in ${path} must hold the backend's options. Choose the backend with --backend.`);
  const settings: Parser<SandboxOptions> = (value, name) => {
    sandboxOptions(value, name);
    return withPathsFrom(dirname(path), value as SandboxOptions);
  };
  return {
    sandbox: settings(sandbox, `${path}: options`),
    backend: backendWithPathsFrom(dirname(path), backend),
    templates: mapOf(nonEmpty, settings)(templates, `${path}: templates`),
  };
}
