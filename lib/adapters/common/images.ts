/** Providers refuse a request with a larger image in it, and so every later request of that chat. */
const LONGEST_SIDE = 8000;

/** Enough of a file's start for `imageTypeOf`. */
export const SIGNATURE_BYTES = 12;

type Size = [width: number, height: number];

/** Each gives undefined, or reads past the end, if the image is not whole. */
function measurePng(bytes: Buffer): Size | undefined {
  const chunks = new Set<string>();
  let at = 8;
  for (; !chunks.has('IEND'); at += bytes.readUInt32BE(at) + 12) chunks.add(bytes.toString('latin1', at + 4, at + 8));
  if (at > bytes.length || !chunks.has('IHDR') || !chunks.has('IDAT')) return undefined;
  return [bytes.readUInt32BE(16), bytes.readUInt32BE(20)];
}

function measureJpeg(bytes: Buffer): Size | undefined {
  let size: Size | undefined;
  for (let at = 2; bytes[at] === 0xff; ) {
    const marker = bytes.readUInt8(at + 1);
    if (marker === 0xda) return bytes.includes('ffd9', at, 'hex') ? size : undefined;
    const isFrame = marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker);
    if (isFrame) size = [bytes.readUInt16BE(at + 7), bytes.readUInt16BE(at + 5)];
    at += marker === 0xff ? 1 : bytes.readUInt16BE(at + 2) + 2;
  }
  return undefined;
}

function measureGif(bytes: Buffer): Size | undefined {
  return bytes.subarray(-16).includes('003b', 0, 'hex') ? [bytes.readUInt16LE(6), bytes.readUInt16LE(8)] : undefined;
}

function measureWebp(bytes: Buffer): Size | undefined {
  if (bytes.length < bytes.readUInt32LE(4) + 8) return undefined;
  const kind = bytes.toString('latin1', 12, 16);
  if (kind === 'VP8X') return [bytes.readUIntLE(24, 3) + 1, bytes.readUIntLE(27, 3) + 1];
  if (kind === 'VP8 ') return [bytes.readUInt16LE(26) & 0x3fff, bytes.readUInt16LE(28) & 0x3fff];
  const bits = bytes.readUInt32LE(21);
  return kind === 'VP8L' ? [(bits & 0x3fff) + 1, ((bits >> 14) & 0x3fff) + 1] : undefined;
}

/** The formats that model providers take. A signature is in hex. */
const FORMATS = [
  { type: 'image/png', signature: /^89504e470d0a1a0a/, measure: measurePng },
  { type: 'image/jpeg', signature: /^ffd8ff/, measure: measureJpeg },
  { type: 'image/gif', signature: /^474946383[79]61/, measure: measureGif },
  { type: 'image/webp', signature: /^52494646.{8}57454250/, measure: measureWebp },
];

const formatOf = (start: Buffer) =>
  FORMATS.find(({ signature }) => signature.test(start.toString('hex', 0, SIGNATURE_BYTES)));

export const imageTypeOf = (start: Buffer): string | undefined => formatOf(start)?.type;

export const isImageType = (type: string | undefined): boolean => FORMATS.some((format) => format.type === type);

function sizeOf(bytes: Buffer): Size | undefined {
  try {
    return formatOf(bytes)?.measure(bytes);
  } catch {
    return undefined;
  }
}

/** Why these bytes must not be sent to a model as an image, if there is a reason. */
export function imageFault(bytes: Buffer): string | undefined {
  if (!formatOf(bytes)) return 'The file is not a PNG, JPEG, GIF or WebP image. Convert it with a command.';
  const [width = 0, height = 0] = sizeOf(bytes) ?? [];
  if (width === 0 || height === 0) return 'The image is cut short or damaged. If it is still being written, try again.';
  if (Math.max(width, height) <= LONGEST_SIDE) return undefined;
  return `The image is ${width} by ${height} pixels, and a side may be ${LONGEST_SIDE} at most. Scale or crop a copy with a command.`;
}
