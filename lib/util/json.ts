/** Undefined if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const STRING = String.raw`"(?:[^"\\\n]|\\.)*"`;
const COMMENT = new RegExp(String.raw`(${STRING})|//.*|/\*[^]*?(?:\*/|$)`, 'g');
const LAST_COMMA = new RegExp(String.raw`(${STRING})|,(?=\s*[\]}])`, 'g');

/** The same, with comments and trailing commas, as editors allow them in their settings. */
export function parseJsonWithComments(text: string): unknown {
  const keepStrings = (_: string, string = ' '): string => string;
  return parseJson(text.trim().replace(COMMENT, keepStrings).replace(LAST_COMMA, keepStrings));
}
