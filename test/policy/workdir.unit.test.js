import { expect, test } from 'vitest';
import { dataFolders, isDataFolderName } from '../../dist/policy/layout.js';
import { workdirFolder } from '../../dist/policy/workdir.js';

const mounted = [...dataFolders([]), { target: '/mine' }];

test.each(['/app', '/usr/src/app', '/opt/app', '/var/www/html', '/home/node', '/srv', '/workspaces', '/library'])(
  'a WORKDIR of %s is kept',
  (path) => {
    const { folder, target } = workdirFolder(`${path}/`, mounted);
    expect([isDataFolderName(folder), target]).toEqual([true, path]);
  },
);

test.each([
  ...['/', '/usr', '/opt', '/home', '/etc/nginx', '/tmp/build', '/usr/local/bin', '/usr/lib/node', '/app/../bin'],
  ...['/var/lib/sandkeeper', '/workspace/app', '/root', '/mine/app', 'relative', '/a:b'],
])('a WORKDIR of %s gets no folder of its own', (path) => {
  expect(workdirFolder(path, mounted)).toBeUndefined();
});
