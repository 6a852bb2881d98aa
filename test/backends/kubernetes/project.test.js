import { expect, test } from 'vitest';
import { printed } from '../../support/inside.js';
import { HostProject, summary } from '../../support/projects.js';
import { ClusterWorld } from './cluster-world.js';

test("a project's copy, its setup and its baseline outlast a pod, and a build is refused", async () => {
  const [world, project] = [
    new ClusterWorld(),
    HostProject.committed({ '.gitignore': '.env\nlog\n', '.env': 'SECRET', a: 'one\n' }),
  ];
  const services = { web: { command: 'httpd -f -p 8000', port: 8000 } };
  const box = world.box({ project: project.root, user: '1234:1234', setup: 'echo ran >>log', services });
  expect(await printed(box, 'echo two >>a; ls -A | xargs')).toBe('.git .gitignore a log');
  await box.stop();
  expect(summary(await box.project.diff())).toEqual(['modified a']);
  await box.project.apply({ branch: 'work' });
  expect(project.git('show', 'work:a')).toBe('one\ntwo');
  await box.project.apply();
  expect(project.read('a')).toBe('one\ntwo\n');
  project.write({ b: 'later\n' });
  expect(summary(await box.project.sync())).toEqual(['added b']);
  expect(await printed(box, 'wget -qO- http://127.0.0.1:8000/log')).toBe('ran');
  expect(() => world.box({ image: undefined, project: project.root, build: 'devcontainer' })).toThrow(/can't build/);
});
