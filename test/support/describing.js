import { DEFAULT_SPEC, sandboxOptions } from '../../dist/options/sandbox.js';
import { fingerprintOf } from '../../dist/policy/fingerprint.js';
import { keepingAlive } from '../../dist/util/timing.js';

/** What a backend says of a container, unaided and with a check against its fingerprint. `wrong` names misfits of the first. */
export const described = (...args) => keepingAlive(ask(...args));

async function ask(backend, name, salt) {
  const { signal } = new AbortController();
  const container = await backend.find(name, signal);
  const recorded = new URLSearchParams(container.labels['sandkeeper.spec']);
  const fits = (guess) => {
    const { hashes } = fingerprintOf(salt, { ...DEFAULT_SPEC, ...sandboxOptions(guess, 'guess') }, {}, {});
    return Object.keys(guess).every((option) => hashes[option] === recorded.get(option));
  };
  const [unaided, checked] = await Promise.all(
    [undefined, fits].map((aid) => backend.describe(container, signal, aid)),
  );
  const wrong = Object.keys(unaided).filter((option) => !fits({ [option]: unaided[option] }));
  return { unaided, checked, wrong };
}
