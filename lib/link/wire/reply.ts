// Reads what the agent answers. It may be anything, so each of these gives a harmless value for what doesn't fit.
import { isRecord } from '../../options/schema.js';

export type Reply = Readonly<Record<string, unknown>>;

export const replyIn = (value: unknown): Reply => (isRecord(value) ? value : {});

export function textIn(value: unknown, mostLength = 4096): string {
  if (typeof value !== 'string') return '';
  // A copy, since V8 keeps the whole of a string for as long as a slice of it lives.
  return value.length > mostLength ? structuredClone(value.slice(0, mostLength)) : value;
}

export const countIn = (value: unknown): number =>
  typeof value === 'number' && Number.isSafeInteger(value) && value >= 0 ? value : 0;

export const listIn = (value: unknown, mostLength: number): unknown[] =>
  Array.isArray(value) ? value.slice(0, mostLength) : [];

/** The agent has refused a call, or failed at it. */
export class AgentFailure extends Error {
  readonly code: string;

  constructor({ code, message }: Reply) {
    super(textIn(message, 500));
    this.code = textIn(code, 40);
  }
}

/** The connection ended before the call's result came. The call may have done all of its work, or none. */
export class ConnectionLost extends Error {
  constructor() {
    super('the sandbox was lost');
  }
}
