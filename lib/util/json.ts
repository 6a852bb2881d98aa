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

/** With comments and trailing commas, as editors allow them in their settings. Throws as JSON.parse does, with the same positions. */
export function parseJsonWithComments(text: string): unknown {
  const blank = (found: string, string?: string): string => string ?? found.replace(/./g, ' ');
  return JSON.parse(
    text
      .replace(/^\ufeff/, ' ')
      .replace(COMMENT, blank)
      .replace(LAST_COMMA, blank),
  );
}
