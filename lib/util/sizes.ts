import prettyBytes from 'pretty-bytes';

export const formatBytes = (bytes: number): string => prettyBytes(bytes, { binary: true, maximumFractionDigits: 1 });

export const MEBIBYTE = 2 ** 20;
