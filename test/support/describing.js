import { DEFAULT_SPEC, sandboxOptions } from '../../dist/options/sandbox.js';
import { fingerprintOf } from '../../dist/policy/fingerprint.js';
import { keepingAlive } from '../../dist/util/timing.js';

/** What a backend says of a container, checked against its fingerprint. */
export const described = (...args) => keepingAlive(ask(...args));

async function ask(backend, name, salt) {
  const { signal } = new AbortController();
  const container = await backend.find(name, signal);
  const recorded = new URLSearchParams(container.labels['sandkeeper.spec']);
  const fits = (guess) => {
    const { hashes } = fingerprintOf(salt, { ...DEFAULT_SPEC, ...sandboxOptions(guess, 'guess') }, {}, {});
    return Object.keys(guess).every((option) => hashes[option] === recorded.get(option));
  };
  return backend.describe(container, signal, fits);
}
