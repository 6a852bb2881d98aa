import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, type Node, parseDocument, type YAMLMap } from 'yaml';
import { invalid } from '../../options/schema.js';
import { readText } from './text-file.js';
import { entriesOf, textOf, type Value } from './value.js';

/** In characters, roughly, once every alias is written out. */
const MAX_EXPANDED_SIZE = 4 * 1024 * 1024;
const MAX_DEPTH = 64;
/** Lines, and items within a line. The parser takes about a kilobyte of memory for each. */
const MAX_ITEMS = 100_000;

/** Turns the parser's nodes into values in one pass. An alias shares its anchor's value, and is charged for its size. */
class Converter {
  readonly #anchors = new Map<string, { value: Value; size: number }>();
  readonly #placeOf: (node: Node) => string;
  #size = 0;

  constructor(placeOf: (node: Node) => string) {
    this.#placeOf = placeOf;
  }

  convert(node: unknown, parentPlace: string, depth: number): Value {
    if (!isNode(node)) return { content: null, place: parentPlace };
    const place = this.#placeOf(node);
    if (depth > MAX_DEPTH) throw invalid(`${place}: values are nested over ${MAX_DEPTH} deep. Flatten them.`);
    if (isAlias(node)) return this.#resolve(node.source, place);
    const sizeBefore = this.#size;
    const value = { content: this.#contentOf(node, place, depth + 1), place };
    this.#size += 1 + (textOf(value)?.length ?? 0);
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - sizeBefore });
    return value;
  }

  #contentOf(node: Node, place: string, depth: number): Value['content'] {
    if (isMap(node)) return this.#mapOf(node, place, depth);
    if (isSeq(node)) return node.items.map((item) => this.convert(item, place, depth));
    return isScalar(node) && node.value !== null ? (node.source ?? '') : null;
  }

  #mapOf(node: YAMLMap, place: string, depth: number): Map<string, Value> {
    const own = new Map<string, Value>();
    const merged: Value[] = [];
    for (const pair of node.items) {
      const key = this.convert(pair.key, place, depth);
      const value = this.convert(pair.value, key.place, depth);
      const name = textOf(key) ?? '';
      if (name === '<<') merged.push(value);
      else own.set(name, { content: value.content, place: key.place, replaces: own.get(name) });
    }
    // Of several merged maps the first wins, and the map's own keys win over all.
    const bases = merged.flatMap((value) => (Array.isArray(value.content) ? value.content : [value])).reverse();
    return new Map([...bases.flatMap((base) => [...entriesOf(base)]), ...own]);
  }

  #resolve(name: string, place: string): Value {
    const anchor = this.#anchors.get(name);
    if (!anchor) throw invalid(`${place}: an alias has no complete anchor above it. Quote a value that starts with *.`);
    this.#size += anchor.size;
    if (this.#size > MAX_EXPANDED_SIZE) throw invalid(`${place}: aliases expand to over 4 MiB. Use fewer of them.`);
    return anchor.value;
  }
}

/** The parser's message, up to where it starts to quote the file, which may hold secrets. */
export function causeOf({ message, code }: { message: string; code: string }): string {
  if (code === 'MULTIPLE_DOCS') return 'A second document starts here';
  // Python lets a quoted value go on at any indentation, so here the quote may well be closed.
  if (message.startsWith('Missing closing')) return 'Close the quotes of this value, and indent its later lines';
  return message.replace(/(: |(?<=escape sequence|directive) ).*/s, '');
}

function refuseUnlessPlausible(path: string, text: string): void {
  if (text.trimStart().startsWith('```')) throw invalid(`${path}:1 starts with a Markdown fence. Delete the fences.`);
  if (text.split(/[\n,[{]/, MAX_ITEMS + 1).length > MAX_ITEMS)
    throw invalid(`${path} has too many values for a configuration. Shorten it.`);
}

/** Reads YAML 1.1, as Python does, and so JSON too. Of a key written twice, the later wins. */
export async function readYaml(path: string): Promise<Value | undefined> {
  const text = await readText(path);
  if (text === undefined) return undefined;
  refuseUnlessPlausible(path, text);
  const lineCounter = new LineCounter();
  const placeAt = (offset = 0): string => `${path}:${lineCounter.linePos(offset).line}`;
  const document = parseDocument(text, { version: '1.1', uniqueKeys: false, prettyErrors: false, lineCounter });
  const [error] = document.errors;
  if (error) throw invalid(`${placeAt(error.pos[0])} can't be parsed: ${causeOf(error)}. Mend that line.`);
  const root = new Converter((node) => placeAt(node.range?.[0])).convert(document.contents, placeAt(), 0);
  if (root.content === null || root.content instanceof Map) return root;
  throw invalid(`${root.place} must hold keys and values, but holds a list or bare text. Mend the file.`);
}
