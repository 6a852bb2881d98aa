import { formatAge } from '../../util/durations.js';
import { showProgress } from './print.js';

const EVERY_MS = 500;

/** On a terminal, keeps a line with the text and the time so far. Quick work shows nothing. */
export async function withProgress<T>(text: () => string, task: () => Promise<T>): Promise<T> {
  const since = performance.now();
  const ticker = setInterval(() => showProgress(`${text()} (${formatAge(performance.now() - since)})`), EVERY_MS);
  try {
    return await task();
  } finally {
    clearInterval(ticker);
    showProgress();
  }
}
