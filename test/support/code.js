import { expect } from 'vitest';

export const FOREVER = 'import time\nwhile True: time.sleep(0.05)';

/** The text of a cell's value. The cell must succeed. */
export async function evaluated(box, code, options) {
  const result = await box.runCode(code, options);
  expect(result, result.error?.traceback).toMatchObject({ outcome: 'finished', error: null });
  return result.results.at(-1)?.text;
}

/** Starts a cell and resolves, once it is really running, to `{ result }`. */
export async function runningCell(box, code = FOREVER, options = {}) {
  let began;
  const hasBegun = new Promise((resolve) => {
    began = resolve;
  });
  const result = box.runCode(`print('begun', flush=True)\n${code}`, { ...options, onStdout: began });
  await Promise.race([hasBegun, result]);
  return { result };
}

/** In base64, as a pattern. */
export const PNG = /^iVBORw0KGgo[\w+/]{1000,}=*$/;
