/** Makes one shell word of any text. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
