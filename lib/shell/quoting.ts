/**
 * Everything sent to a shell is a byte string (one latin1 character for each byte), so that state which is not
 * valid UTF-8 makes the round trip unchanged.
 */
export function toBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

export function fromBytes(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}

export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** A word with no newline in it, for a shell that reads line by line and has one in `_sk_nl`. */
export function quoteOnOneLine(text: string): string {
  return quote(text).replaceAll('\n', `'"$_sk_nl"'`);
}

export function assignments(values: Readonly<Record<string, string | number>>, quoteWith = quote): string {
  return Object.entries(values)
    .map(([name, value]) => `${name}=${quoteWith(String(value))}`)
    .join(' ');
}
