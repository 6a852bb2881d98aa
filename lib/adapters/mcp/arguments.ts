import type { StandardSchemaWithJSON } from '@modelcontextprotocol/server';
import * as z from 'zod';

/** What clients add to every call, for their own use. */
const OF_THE_CLIENT =
  /^(_.*|wait_for_previous|description|explanation|reason|task_progress|toolCallId|tool_call_id|sessionId|chatInput|action|tool)$/;

type Property = { type?: unknown; maximum?: number };

/** Only keywords that every client takes: one that a provider does not know makes it refuse all the tools. */
function advertised(input: z.ZodObject) {
  const { properties = {}, required = [] } = z.toJSONSchema(input, { io: 'input' });
  const plain = properties as Record<string, Property>;
  for (const property of Object.values(plain))
    if (property.maximum === Number.MAX_SAFE_INTEGER) delete property.maximum;
  return { type: 'object', properties: plain, required };
}

/** Some clients send every value as a string. */
function typed(value: unknown, type: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (type === 'boolean' && /^(true|false)$/i.test(value)) return value.toLowerCase() === 'true';
  return (type === 'number' || type === 'integer') && /^-?\d+(\.\d+)?$/.test(value) ? Number(value) : value;
}

/**
 * Takes arguments as real clients send them. A tool that changes something still refuses one that it does not know, such
 * as `append` or `workdir`: to go on without it would do what nobody meant.
 */
export function lenient(input: z.ZodObject, isReadOnly: boolean): StandardSchemaWithJSON {
  const schema = advertised(input);
  const { properties, required } = schema;
  const names = Object.keys(properties);
  const validate = (given: unknown) => {
    const entries = Object.entries(given ?? {});
    const strays = entries.flatMap(([name, value]) =>
      names.includes(name) || OF_THE_CLIENT.test(name) || value === null ? [] : [JSON.stringify(name.slice(0, 60))],
    );
    const unknown = `There is no argument ${strays.slice(0, 5).join(' or ')}. This tool takes ${names.join(', ') || 'none'}.`;
    if (strays.length > 0 && !isReadOnly) return { issues: [{ message: `${unknown} Nothing was done.` }] };
    const said = entries.filter(([name, value]) => required.includes(name) || (value !== null && value !== ''));
    const values = said.map(([name, value]) => [name, typed(value, properties[name]?.type)]);
    const { data, error } = input.safeParse(Object.fromEntries(values));
    return error ? { issues: error.issues } : { value: { input: data, notes: strays.length > 0 ? [unknown] : [] } };
  };
  const jsonSchema = { input: () => schema, output: () => schema };
  return { '~standard': { version: 1, vendor: 'sandkeeper', validate, jsonSchema } };
}

export interface Arguments<Input> {
  input: Input;
  /** Says which were ignored. */
  notes: string[];
}
