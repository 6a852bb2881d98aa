import { describe, expect, test } from 'vitest';
import { deriveImage } from '../../fixtures/images/images.js';
import { outputOf } from '../support/shells.js';
import { mainEngine, World } from '../support/world.js';

const { images } = mainEngine;
const GUARD = 'case $- in *i*) ;; *) return ;; esac';
const AS_ON_DEBIAN = '. ~/.bashrc; export AFTER=profile';

/** A sandbox whose next container finds these files in its home. */
async function boxWith(files, sandbox, world = new World(mainEngine)) {
  const box = world.box(sandbox);
  for (const [name, text] of Object.entries(files)) await box.writeFile(`~/${name}`, text);
  await box.stop();
  return box;
}

test("a toolchain that the image's .bashrc puts on PATH is found, by commands and by jobs", async () => {
  const image = deriveImage(mainEngine, images.debianUser, [
    'USER root',
    "RUN echo 'PATH=/from/system:$PATH' >>/etc/bash.bashrc",
    'ENV PATH=/from/image:/usr/bin:/bin',
    'USER agent',
  ]);
  const box = new World(mainEngine).box({ image });
  expect(await box.exec('toolchain; echo "$PATH"; echo "[$PS1$HISTSIZE]"')).toMatchObject({
    stdout: expect.stringMatching(/^toolchain 1.0\n[^:]*\.toolchain\/bin:\/from\/system:\/from\/image:.*\n\[\]\n$/),
    stderr: '',
  });
  const job = await box.spawn('toolchain');
  expect(await job.wait()).toMatchObject({ exitCode: 0 });
});

describe('.bashrc', () => {
  test.each([
    ['no profile', '[ -z "$PS1" ] && return', {}],
    ['a profile that reads it too', GUARD, { '.profile': AS_ON_DEBIAN }],
  ])('is read once, past its early return, with %s', async (_, guard, files) => {
    const bashrc = `${guard}
      echo read >>~/count; echo noise; read -p 'Name? ' name; set -eu
      declare -A versions=([node]=22); chosen=node; use() { echo "\${versions[$chosen]}"; }; alias current=use
      exec sh
      export LATER=yes`;
    const box = await boxWith({ '.bashrc': bashrc, ...files });
    expect(await box.exec('false; current; echo $LATER; cat ~/count')).toMatchObject({
      stdout: '22\nyes\nread\n',
      stderr: '',
    });
  });

  test('gives no command an alias that asks or colours, nor its completion to carry', async () => {
    const box = await boxWith({
      '.bashrc': `${GUARD}
        alias rm='rm -i' cp='/bin/cp -v --interactive' ls='ls --color=always' ll='ls -d'
        mv() { command mv -i "$@"; }
        . ~/bash_completion
        __start_tool() { :; }; __tool_debug() { :; }; __conda_activate() { :; }`,
      bash_completion: '_longopt() { :; }; complete -F _longopt ls',
    });
    const command = 'touch a b c d; rm a; cp b c; mv c d; mkdir e; ls; ll e; compgen -A function -X "_sk_*"';
    expect(await box.exec(command)).toMatchObject({ stdout: 'b\nd\ne\ne\n__conda_activate\n', stderr: '' });
  });

  test.each([
    ['exits', 'exit 1', 0],
    ['hangs', 'while :; do sleep 600; done', 1],
  ])('that %s leaves what it had set, and the rest of the profile', async (_, ending, warnings) => {
    const world = new World(mainEngine);
    const files = { '.bashrc': `${GUARD}\nexport BEFORE=rc\n${ending}`, '.profile': AS_ON_DEBIAN };
    const box = await boxWith(files, {}, world);
    expect(await outputOf(box, 'echo $BEFORE $AFTER')).toBe('rc profile\n');
    expect(world.eventsOf('warning').filter(({ reason }) => reason.includes('did not finish'))).toHaveLength(warnings);
    expect(world.processes()).not.toContain('sleep 600');
  });
});

test.each(['ash', 'dash'])('%s reads the file that ENV names', async (kind) => {
  const files = { '.shrc': `${GUARD}\nalias set=: export=:\nplain=1; PATH=/from/env:$PATH; exec sh; later=2` };
  const box = await boxWith(files, { image: images[kind], env: { ENV: '$HOME/.shrc' } });
  expect(await outputOf(box, 'echo $plain $later ${PATH%%:*} "$ENV"')).toBe('1 2 /from/env $HOME/.shrc\n');
});
