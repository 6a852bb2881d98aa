import { Readable, Stream, type Writable } from 'node:stream';
import { fields, type Parser, satisfying } from './schema.js';

const TEXT = /^\P{Cc}{1,200}$/u;

export const idOrName = satisfying(
  "a snapshot's id or name",
  (value): value is string => typeof value === 'string' && TEXT.test(value),
);

const name: Parser<string> = satisfying(
  '1 to 200 characters on one line, and unlike an id, which is 12 hex digits',
  (value): value is string => typeof value === 'string' && TEXT.test(value) && !/^[0-9a-f]{12}$/.test(value),
);

export const snapshotOptions = fields({ name });
export const forkOptions = fields({ from: idOrName, keepAs: name });

const isPath = (value: unknown): value is string => typeof value === 'string' && value !== '' && !value.includes('\0');

export const archiveSource = satisfying(
  'a path or a Readable of bytes',
  (value): value is string | Readable =>
    isPath(value) || (value instanceof Readable && value.readableEncoding === null),
);

export const archiveTarget = satisfying(
  'a path or a Writable',
  // An HTTP response is one in all but its ancestry.
  (value): value is string | Writable =>
    isPath(value) || (value instanceof Stream && 'write' in value && typeof value.write === 'function'),
);
