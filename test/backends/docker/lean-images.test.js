import { describe, expect, test } from 'vitest';
import { deriveImage } from '../../../fixtures/images/images.js';
import { printed } from '../../support/inside.js';
import { enginesNamed, World } from '../../support/world.js';

// Every command here is a builtin of the shell.
const ODD = `odd=$(printf 'caf\\351')`;
/** The container writes the home's file by itself, and a helper copies the workspace's. */
const FILES = `RUN ${ODD}; echo home >/root/.note && echo odd >/workspace/$odd && echo plain >/workspace/plain`;
const SHOW = `${ODD}; show() { for file; do read -r line <"$file" && printf '%s ' "$line" || printf 'none '; done 2>/dev/null; }`;

describe.each(enginesNamed('docker', 'podman'))('on $id', (engine) => {
  test.each([
    ['shellOnly', 'disk', undefined],
    ['shellOnly', 'disk', '1234:1234'],
    ['shellOnly', 'memory', undefined],
    ['uutils', 'disk', undefined],
  ])("%s on %s as %s gets its files, and keeps a name that isn't UTF-8", async (base, workspace, user) => {
    const image = deriveImage(engine, engine.images[base], [
      'COPY Dockerfile /root/.note',
      'COPY Dockerfile /workspace/plain',
      FILES,
    ]);
    const box = new World(engine).box({ image, workspace, user });
    const stateOf = (sandbox) =>
      printed(sandbox, `${SHOW}; show ~/.note $odd plain ~/$odd /var/lib/sandkeeper/$odd stray; echo .`);
    expect(await stateOf(box)).toBe('home odd plain none none none .');

    await printed(box, `${ODD}; for file in $odd ~/$odd /var/lib/sandkeeper/$odd; do echo saved >$file; done`);
    const { id } = await box.snapshot();
    await printed(box, `${ODD}; for file in $odd ~/$odd /var/lib/sandkeeper/$odd stray; do echo later >$file; done`);
    expect(await stateOf(await box.fork('twin'))).toBe('home later plain later later later .');
    await box.rollback(id);
    expect(await stateOf(box)).toBe('home saved plain saved saved none .');
  });
});
