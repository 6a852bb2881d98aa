import { execFileSync } from 'node:child_process';
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratchFolder } from './world.js';

export const LINES = Array.from({ length: 12 }, (_, index) => `line ${index + 1}\n`).join('');

/** A project of the user's, in a folder that is deleted when the test ends. */
export class HostProject {
  constructor(files = {}, root = scratchFolder()) {
    this.root = root;
    this.write(files);
  }

  /** With one commit, of all that git does not ignore. */
  static committed(files, root) {
    const project = new HostProject(files, root);
    project.git('init', '--quiet', '--initial-branch=main');
    project.git('config', 'user.name', 'Ada User');
    project.git('config', 'user.email', 'ada@example.test');
    return project.commit('Begin');
  }

  git(...args) {
    const options = { cwd: this.root, encoding: 'utf8', stdio: 'pipe' };
    return execFileSync('git', ['-c', 'protocol.file.allow=always', ...args], options).trimEnd();
  }

  commit(message) {
    this.git('add', '--all');
    this.git('commit', '--quiet', `--message=${message}`);
    return this;
  }

  at(path) {
    return join(this.root, path);
  }

  write(files) {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(this.at(path)), { recursive: true });
      writeFileSync(this.at(path), content);
    }
    return this;
  }

  read(path) {
    return readFileSync(this.at(path), 'latin1');
  }

  /** Everything in it, with its mode and contents. The repository's own files count only if asked for. */
  tree({ withGit = false } = {}, folder = '') {
    const entries = readdirSync(this.at(folder)).flatMap((name) => {
      const path = join(folder, name);
      const stats = lstatSync(this.at(path));
      if (name === '.git' && !withGit) return [];
      if (stats.isDirectory()) return [[path, 'folder'], ...Object.entries(this.tree({ withGit }, path))];
      return [
        [path, stats.isFile() ? `${stats.mode.toString(8)} ${this.read(path)}` : `-> ${readlinkSync(this.at(path))}`],
      ];
    });
    return Object.fromEntries(entries);
  }
}

/** A report's files, as `git status` would word them. */
export const summary = ({ files }) =>
  files.map(({ path, status, from }) => `${status} ${from ? `${from} ` : ''}${path}`);
